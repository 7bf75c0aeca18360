module @module {
  func.func @main(%arg0: !torch.vtensor<[1,32,4096,128],bf16>, %arg1: !torch.vtensor<[1,8,4096,128],bf16>, %arg2: !torch.vtensor<[1,8,4096,128],bf16>) -> !torch.vtensor<[1,32,4096,128],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %float0.000000e00 = torch.constant.float 0.000000e+00
    %true = torch.constant.bool true
    %none_0 = torch.constant.none
    %true_1 = torch.constant.bool true
    %0 = torch.aten.scaled_dot_product_attention %arg0, %arg1, %arg2, %none, %float0.000000e00, %true, %none_0, %true_1 : !torch.vtensor<[1,32,4096,128],bf16>, !torch.vtensor<[1,8,4096,128],bf16>, !torch.vtensor<[1,8,4096,128],bf16>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[1,32,4096,128],bf16>
    return %0 : !torch.vtensor<[1,32,4096,128],bf16>
  }
}
