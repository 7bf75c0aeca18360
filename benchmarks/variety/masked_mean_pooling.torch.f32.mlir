module @module {
  func.func @main(%arg0: !torch.vtensor<[32,64,96],f32>, %arg1: !torch.vtensor<[32,64],si32>) -> !torch.vtensor<[32,96],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int2 = torch.constant.int 2
    %0 = torch.aten.unsqueeze %arg1, %int2 : !torch.vtensor<[32,64],si32>, !torch.int -> !torch.vtensor<[32,64,1],si32>
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int3 = torch.constant.int 3
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %0, %none, %none_0, %int3, %cpu, %int0 : !torch.vtensor<[32,64,1],si32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %1 = torch.aten.to.dtype %0, %int6, %false, %false_1, %none_2 : !torch.vtensor<[32,64,1],si32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[32,64,1],f32>
    %2 = torch.aten.mul.Tensor %arg0, %1 : !torch.vtensor<[32,64,96],f32>, !torch.vtensor<[32,64,1],f32> -> !torch.vtensor<[32,64,96],f32>
    %int1 = torch.constant.int 1
    %3 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
    %false_3 = torch.constant.bool false
    %none_4 = torch.constant.none
    %4 = torch.aten.sum.dim_IntList %2, %3, %false_3, %none_4 : !torch.vtensor<[32,64,96],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[32,96],f32>
    %int1_5 = torch.constant.int 1
    %5 = torch.prim.ListConstruct %int1_5 : (!torch.int) -> !torch.list<int>
    %false_6 = torch.constant.bool false
    %none_7 = torch.constant.none
    %6 = torch.aten.sum.dim_IntList %1, %5, %false_6, %none_7 : !torch.vtensor<[32,64,1],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[32,1],f32>
    %float1.000000e-09 = torch.constant.float 1.000000e-09
    %none_8 = torch.constant.none
    %7 = torch.aten.clamp %6, %float1.000000e-09, %none_8 : !torch.vtensor<[32,1],f32>, !torch.float, !torch.none -> !torch.vtensor<[32,1],f32>
    %8 = torch.aten.div.Tensor %4, %7 : !torch.vtensor<[32,96],f32>, !torch.vtensor<[32,1],f32> -> !torch.vtensor<[32,96],f32>
    %float2.000000e00 = torch.constant.float 2.000000e+00
    %int-1 = torch.constant.int -1
    %9 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_9 = torch.constant.none
    %10 = torch.aten.linalg_vector_norm %8, %float2.000000e00, %9, %true, %none_9 : !torch.vtensor<[32,96],f32>, !torch.float, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[32,1],f32>
    %float9.999990e-13 = torch.constant.float 9.9999999999999998E-13
    %11 = torch.aten.clamp_min %10, %float9.999990e-13 : !torch.vtensor<[32,1],f32>, !torch.float -> !torch.vtensor<[32,1],f32>
    %12 = torch.aten.expand_as %11, %8 : !torch.vtensor<[32,1],f32>, !torch.vtensor<[32,96],f32> -> !torch.vtensor<[32,96],f32>
    %13 = torch.aten.div.Tensor %8, %12 : !torch.vtensor<[32,96],f32>, !torch.vtensor<[32,96],f32> -> !torch.vtensor<[32,96],f32>
    return %13 : !torch.vtensor<[32,96],f32>
  }
}
