module @module {
  func.func @main(%arg0: !torch.vtensor<[8,1024],bf16>, %arg1: !torch.vtensor<[1024],bf16>, %arg2: !torch.vtensor<[4096,1024],bf16>, %arg3: !torch.vtensor<[4096,1024],bf16>) -> !torch.vtensor<[8,4096],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int1024 = torch.constant.int 1024
    %0 = torch.prim.ListConstruct %int1024 : (!torch.int) -> !torch.list<int>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %1 = torch.aten.rms_norm %arg0, %0, %arg1, %float9.999990e-07 : !torch.vtensor<[8,1024],bf16>, !torch.list<int>, !torch.vtensor<[1024],bf16>, !torch.float -> !torch.vtensor<[8,1024],bf16>
    %none = torch.constant.none
    %2 = torch.aten.linear %1, %arg2, %none : !torch.vtensor<[8,1024],bf16>, !torch.vtensor<[4096,1024],bf16>, !torch.none -> !torch.vtensor<[8,4096],bf16>
    %none_0 = torch.constant.none
    %3 = torch.aten.linear %1, %arg3, %none_0 : !torch.vtensor<[8,1024],bf16>, !torch.vtensor<[4096,1024],bf16>, !torch.none -> !torch.vtensor<[8,4096],bf16>
    %4 = torch.aten.mul.Tensor %2, %3 : !torch.vtensor<[8,4096],bf16>, !torch.vtensor<[8,4096],bf16> -> !torch.vtensor<[8,4096],bf16>
    return %4 : !torch.vtensor<[8,4096],bf16>
  }
}
