module @module {
  func.func @main(%arg0: !torch.vtensor<[8,64,12,12],f32>, %arg1: !torch.vtensor<[64],f32>, %arg2: !torch.vtensor<[64],f32>) -> !torch.vtensor<[8,64,12,12],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int16 = torch.constant.int 16
    %float1.000000e-05 = torch.constant.float 1.000000e-05
    %false = torch.constant.bool false
    %0 = torch.aten.group_norm %arg0, %int16, %arg1, %arg2, %float1.000000e-05, %false : !torch.vtensor<[8,64,12,12],f32>, !torch.int, !torch.vtensor<[64],f32>, !torch.vtensor<[64],f32>, !torch.float, !torch.bool -> !torch.vtensor<[8,64,12,12],f32>
    %1 = torch.aten.silu %0 : !torch.vtensor<[8,64,12,12],f32> -> !torch.vtensor<[8,64,12,12],f32>
    return %1 : !torch.vtensor<[8,64,12,12],f32>
  }
}
