module @module {
  func.func @main(%arg0: !torch.vtensor<[7,1000],f32>, %arg1: !torch.vtensor<[333,1000],f32>, %arg2: !torch.vtensor<[333,1000],f32>) -> !torch.vtensor<[7,333],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %0 = torch.aten.linear %arg0, %arg1, %none : !torch.vtensor<[7,1000],f32>, !torch.vtensor<[333,1000],f32>, !torch.none -> !torch.vtensor<[7,333],f32>
    %1 = torch.aten.silu %0 : !torch.vtensor<[7,333],f32> -> !torch.vtensor<[7,333],f32>
    %none_0 = torch.constant.none
    %2 = torch.aten.linear %arg0, %arg2, %none_0 : !torch.vtensor<[7,1000],f32>, !torch.vtensor<[333,1000],f32>, !torch.none -> !torch.vtensor<[7,333],f32>
    %3 = torch.aten.mul.Tensor %1, %2 : !torch.vtensor<[7,333],f32>, !torch.vtensor<[7,333],f32> -> !torch.vtensor<[7,333],f32>
    return %3 : !torch.vtensor<[7,333],f32>
  }
}
