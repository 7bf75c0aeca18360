module @module {
  func.func @main(%arg0: !torch.vtensor<[8,384],bf16>, %arg1: !torch.vtensor<[512,384],bf16>, %arg2: !torch.vtensor<[512],bf16>) -> !torch.vtensor<[8,256],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %0 = torch.aten.linear %arg0, %arg1, %arg2 : !torch.vtensor<[8,384],bf16>, !torch.vtensor<[512,384],bf16>, !torch.vtensor<[512],bf16> -> !torch.vtensor<[8,512],bf16>
    %int2 = torch.constant.int 2
    %int-1 = torch.constant.int -1
    %1 = torch.aten.chunk %0, %int2, %int-1 : !torch.vtensor<[8,512],bf16>, !torch.int, !torch.int -> !torch.list<vtensor>
    %2:2 = torch.prim.ListUnpack %1 : !torch.list<vtensor> -> !torch.vtensor<[8,256],bf16>, !torch.vtensor<[8,256],bf16>
    %none = torch.constant.none
    %int7 = torch.constant.int 7
    %3 = torch.aten.clamp %2#0, %none, %int7 : !torch.vtensor<[8,256],bf16>, !torch.none, !torch.int -> !torch.vtensor<[8,256],bf16>
    %int-7 = torch.constant.int -7
    %int7_0 = torch.constant.int 7
    %4 = torch.aten.clamp %2#1, %int-7, %int7_0 : !torch.vtensor<[8,256],bf16>, !torch.int, !torch.int -> !torch.vtensor<[8,256],bf16>
    %float1.702000e00 = torch.constant.float 1.702000e+00
    %5 = torch.aten.mul.Scalar %3, %float1.702000e00 : !torch.vtensor<[8,256],bf16>, !torch.float -> !torch.vtensor<[8,256],bf16>
    %6 = torch.aten.sigmoid %5 : !torch.vtensor<[8,256],bf16> -> !torch.vtensor<[8,256],bf16>
    %7 = torch.aten.mul.Tensor %3, %6 : !torch.vtensor<[8,256],bf16>, !torch.vtensor<[8,256],bf16> -> !torch.vtensor<[8,256],bf16>
    %int1 = torch.constant.int 1
    %int1_1 = torch.constant.int 1
    %8 = torch.aten.add.Scalar %4, %int1, %int1_1 : !torch.vtensor<[8,256],bf16>, !torch.int, !torch.int -> !torch.vtensor<[8,256],bf16>
    %9 = torch.aten.mul.Tensor %7, %8 : !torch.vtensor<[8,256],bf16>, !torch.vtensor<[8,256],bf16> -> !torch.vtensor<[8,256],bf16>
    return %9 : !torch.vtensor<[8,256],bf16>
  }
}
