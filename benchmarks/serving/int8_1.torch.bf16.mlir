module @module {
  func.func @main(%arg0: !torch.vtensor<[1,4096],bf16>, %arg1: !torch.vtensor<[14336,4096],si8>, %arg2: !torch.vtensor<[14336],bf16>) -> !torch.vtensor<[1,14336],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int1 = torch.constant.int 1
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none, %none_0, %int1, %cpu, %int0 : !torch.vtensor<[14336,4096],si8>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15 = torch.constant.int 15
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg1, %int15, %false, %false_1, %none_2 : !torch.vtensor<[14336,4096],si8>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[14336,4096],bf16>
    %none_3 = torch.constant.none
    %1 = torch.aten.linear %arg0, %0, %none_3 : !torch.vtensor<[1,4096],bf16>, !torch.vtensor<[14336,4096],bf16>, !torch.none -> !torch.vtensor<[1,14336],bf16>
    %2 = torch.aten.mul.Tensor %1, %arg2 : !torch.vtensor<[1,14336],bf16>, !torch.vtensor<[14336],bf16> -> !torch.vtensor<[1,14336],bf16>
    return %2 : !torch.vtensor<[1,14336],bf16>
  }
}
