module @module {
  func.func @main(%arg0: !torch.vtensor<[200,96],f32>, %arg1: !torch.vtensor<[300,96],f32>) -> !torch.vtensor<[200,300],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %float2.000000e00 = torch.constant.float 2.000000e+00
    %int-1 = torch.constant.int -1
    %0 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none = torch.constant.none
    %1 = torch.aten.linalg_vector_norm %arg0, %float2.000000e00, %0, %true, %none : !torch.vtensor<[200,96],f32>, !torch.float, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[200,1],f32>
    %float9.999990e-13 = torch.constant.float 9.9999999999999998E-13
    %2 = torch.aten.clamp_min %1, %float9.999990e-13 : !torch.vtensor<[200,1],f32>, !torch.float -> !torch.vtensor<[200,1],f32>
    %3 = torch.aten.expand_as %2, %arg0 : !torch.vtensor<[200,1],f32>, !torch.vtensor<[200,96],f32> -> !torch.vtensor<[200,96],f32>
    %4 = torch.aten.div.Tensor %arg0, %3 : !torch.vtensor<[200,96],f32>, !torch.vtensor<[200,96],f32> -> !torch.vtensor<[200,96],f32>
    %float2.000000e00_0 = torch.constant.float 2.000000e+00
    %int-1_1 = torch.constant.int -1
    %5 = torch.prim.ListConstruct %int-1_1 : (!torch.int) -> !torch.list<int>
    %true_2 = torch.constant.bool true
    %none_3 = torch.constant.none
    %6 = torch.aten.linalg_vector_norm %arg1, %float2.000000e00_0, %5, %true_2, %none_3 : !torch.vtensor<[300,96],f32>, !torch.float, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[300,1],f32>
    %float9.999990e-13_4 = torch.constant.float 9.9999999999999998E-13
    %7 = torch.aten.clamp_min %6, %float9.999990e-13_4 : !torch.vtensor<[300,1],f32>, !torch.float -> !torch.vtensor<[300,1],f32>
    %8 = torch.aten.expand_as %7, %arg1 : !torch.vtensor<[300,1],f32>, !torch.vtensor<[300,96],f32> -> !torch.vtensor<[300,96],f32>
    %9 = torch.aten.div.Tensor %arg1, %8 : !torch.vtensor<[300,96],f32>, !torch.vtensor<[300,96],f32> -> !torch.vtensor<[300,96],f32>
    %10 = torch.aten.numpy_T %9 : !torch.vtensor<[300,96],f32> -> !torch.vtensor<[96,300],f32>
    %11 = torch.aten.matmul %4, %10 : !torch.vtensor<[200,96],f32>, !torch.vtensor<[96,300],f32> -> !torch.vtensor<[200,300],f32>
    %float7.000000e-02 = torch.constant.float 7.000000e-02
    %12 = torch.aten.div.Scalar %11, %float7.000000e-02 : !torch.vtensor<[200,300],f32>, !torch.float -> !torch.vtensor<[200,300],f32>
    return %12 : !torch.vtensor<[200,300],f32>
  }
}
