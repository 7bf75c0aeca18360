module @module {
  func.func @main(%arg0: !torch.vtensor<[32,14336],bf16>, %arg1: !torch.vtensor<[4096,14336],bf16>, %arg2: !torch.vtensor<[32,4096],bf16>) -> !torch.vtensor<[32,4096],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %0 = torch.aten.linear %arg0, %arg1, %none : !torch.vtensor<[32,14336],bf16>, !torch.vtensor<[4096,14336],bf16>, !torch.none -> !torch.vtensor<[32,4096],bf16>
    %int1 = torch.constant.int 1
    %1 = torch.aten.add.Tensor %arg2, %0, %int1 : !torch.vtensor<[32,4096],bf16>, !torch.vtensor<[32,4096],bf16>, !torch.int -> !torch.vtensor<[32,4096],bf16>
    return %1 : !torch.vtensor<[32,4096],bf16>
  }
}
