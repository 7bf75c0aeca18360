module @module {
  func.func @main(%arg0: !torch.vtensor<[1,2,128,32],bf16>, %arg1: !torch.vtensor<[1,2,128,32],bf16>, %arg2: !torch.vtensor<[1,2,128,32],bf16>) -> !torch.vtensor<[1,2,128,32],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int128 = torch.constant.int 128
    %int128_0 = torch.constant.int 128
    %0 = torch.prim.ListConstruct %int128, %int128_0 : (!torch.int, !torch.int) -> !torch.list<int>
    %int11 = torch.constant.int 11
    %none = torch.constant.none
    %cpu = torch.constant.device "cpu"
    %false = torch.constant.bool false
    %1 = torch.aten.ones %0, %int11, %none, %cpu, %false : !torch.list<int>, !torch.int, !torch.none, !torch.Device, !torch.bool -> !torch.vtensor<[128,128],i1>
    %int1 = torch.constant.int 1
    %2 = torch.aten.triu %1, %int1 : !torch.vtensor<[128,128],i1>, !torch.int -> !torch.vtensor<[128,128],i1>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %3 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[1,2,128,32],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,2,32,128],bf16>
    %4 = torch.aten.matmul %arg0, %3 : !torch.vtensor<[1,2,128,32],bf16>, !torch.vtensor<[1,2,32,128],bf16> -> !torch.vtensor<[1,2,128,128],bf16>
    %float5.656850e00 = torch.constant.float 5.6568542494923806
    %5 = torch.aten.div.Scalar %4, %float5.656850e00 : !torch.vtensor<[1,2,128,128],bf16>, !torch.float -> !torch.vtensor<[1,2,128,128],bf16>
    %float-Inf = torch.constant.float 0xFFF0000000000000
    %6 = torch.aten.masked_fill.Scalar %5, %2, %float-Inf : !torch.vtensor<[1,2,128,128],bf16>, !torch.vtensor<[128,128],i1>, !torch.float -> !torch.vtensor<[1,2,128,128],bf16>
    %int-1_1 = torch.constant.int -1
    %none_2 = torch.constant.none
    %7 = torch.aten.softmax.int %6, %int-1_1, %none_2 : !torch.vtensor<[1,2,128,128],bf16>, !torch.int, !torch.none -> !torch.vtensor<[1,2,128,128],bf16>
    %8 = torch.aten.matmul %7, %arg2 : !torch.vtensor<[1,2,128,128],bf16>, !torch.vtensor<[1,2,128,32],bf16> -> !torch.vtensor<[1,2,128,32],bf16>
    return %8 : !torch.vtensor<[1,2,128,32],bf16>
  }
}
