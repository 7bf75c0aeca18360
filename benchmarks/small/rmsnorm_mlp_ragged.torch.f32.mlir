module @module {
  func.func @main(%arg0: !torch.vtensor<[7,1000],f32>, %arg1: !torch.vtensor<[1000],f32>, %arg2: !torch.vtensor<[333,1000],f32>, %arg3: !torch.vtensor<[333,1000],f32>) -> !torch.vtensor<[7,333],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int1000 = torch.constant.int 1000
    %0 = torch.prim.ListConstruct %int1000 : (!torch.int) -> !torch.list<int>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %1 = torch.aten.rms_norm %arg0, %0, %arg1, %float9.999990e-07 : !torch.vtensor<[7,1000],f32>, !torch.list<int>, !torch.vtensor<[1000],f32>, !torch.float -> !torch.vtensor<[7,1000],f32>
    %none = torch.constant.none
    %2 = torch.aten.linear %1, %arg2, %none : !torch.vtensor<[7,1000],f32>, !torch.vtensor<[333,1000],f32>, !torch.none -> !torch.vtensor<[7,333],f32>
    %none_0 = torch.constant.none
    %3 = torch.aten.linear %1, %arg3, %none_0 : !torch.vtensor<[7,1000],f32>, !torch.vtensor<[333,1000],f32>, !torch.none -> !torch.vtensor<[7,333],f32>
    %4 = torch.aten.mul.Tensor %2, %3 : !torch.vtensor<[7,333],f32>, !torch.vtensor<[7,333],f32> -> !torch.vtensor<[7,333],f32>
    return %4 : !torch.vtensor<[7,333],f32>
  }
}
