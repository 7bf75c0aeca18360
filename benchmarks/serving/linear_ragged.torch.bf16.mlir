module @module {
  func.func @main(%arg0: !torch.vtensor<[4000,4104],bf16>, %arg1: !torch.vtensor<[4040,4104],bf16>) -> !torch.vtensor<[4000,4040],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %0 = torch.aten.linear %arg0, %arg1, %none : !torch.vtensor<[4000,4104],bf16>, !torch.vtensor<[4040,4104],bf16>, !torch.none -> !torch.vtensor<[4000,4040],bf16>
    return %0 : !torch.vtensor<[4000,4040],bf16>
  }
}
