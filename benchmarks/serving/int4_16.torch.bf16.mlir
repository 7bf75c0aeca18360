module @module {
  func.func @main(%arg0: !torch.vtensor<[16,4096],bf16>, %arg1: !torch.vtensor<[14336,2048],ui8>, %arg2: !torch.vtensor<[14336,32],bf16>) -> !torch.vtensor<[16,14336],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int15 = torch.constant.int 15
    %0 = torch.aten.__and__.Scalar %arg1, %int15 : !torch.vtensor<[14336,2048],ui8>, !torch.int -> !torch.vtensor<[14336,2048],ui8>
    %int4 = torch.constant.int 4
    %1 = torch.aten.__rshift__.Scalar %arg1, %int4 : !torch.vtensor<[14336,2048],ui8>, !torch.int -> !torch.vtensor<[14336,2048],ui8>
    %2 = torch.prim.ListConstruct %0, %1 : (!torch.vtensor<[14336,2048],ui8>, !torch.vtensor<[14336,2048],ui8>) -> !torch.list<vtensor>
    %int-1 = torch.constant.int -1
    %3 = torch.aten.stack %2, %int-1 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[14336,2048,2],ui8>
    %int14336 = torch.constant.int 14336
    %int32 = torch.constant.int 32
    %int-1_0 = torch.constant.int -1
    %4 = torch.prim.ListConstruct %int14336, %int32, %int-1_0 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %5 = torch.aten.reshape %3, %4 : !torch.vtensor<[14336,2048,2],ui8>, !torch.list<int> -> !torch.vtensor<[14336,32,128],ui8>
    %none = torch.constant.none
    %none_1 = torch.constant.none
    %int0 = torch.constant.int 0
    %cpu = torch.constant.device "cpu"
    %int0_2 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %5, %none, %none_1, %int0, %cpu, %int0_2 : !torch.vtensor<[14336,32,128],ui8>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_3 = torch.constant.int 15
    %false = torch.constant.bool false
    %false_4 = torch.constant.bool false
    %none_5 = torch.constant.none
    %6 = torch.aten.to.dtype %5, %int15_3, %false, %false_4, %none_5 : !torch.vtensor<[14336,32,128],ui8>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[14336,32,128],bf16>
    %int8 = torch.constant.int 8
    %int1 = torch.constant.int 1
    %7 = torch.aten.sub.Scalar %6, %int8, %int1 : !torch.vtensor<[14336,32,128],bf16>, !torch.int, !torch.int -> !torch.vtensor<[14336,32,128],bf16>
    %int-1_6 = torch.constant.int -1
    %8 = torch.aten.unsqueeze %arg2, %int-1_6 : !torch.vtensor<[14336,32],bf16>, !torch.int -> !torch.vtensor<[14336,32,1],bf16>
    %9 = torch.aten.mul.Tensor %7, %8 : !torch.vtensor<[14336,32,128],bf16>, !torch.vtensor<[14336,32,1],bf16> -> !torch.vtensor<[14336,32,128],bf16>
    %int1_7 = torch.constant.int 1
    %int-1_8 = torch.constant.int -1
    %10 = torch.aten.flatten.using_ints %9, %int1_7, %int-1_8 : !torch.vtensor<[14336,32,128],bf16>, !torch.int, !torch.int -> !torch.vtensor<[14336,4096],bf16>
    %none_9 = torch.constant.none
    %11 = torch.aten.linear %arg0, %10, %none_9 : !torch.vtensor<[16,4096],bf16>, !torch.vtensor<[14336,4096],bf16>, !torch.none -> !torch.vtensor<[16,14336],bf16>
    return %11 : !torch.vtensor<[16,14336],bf16>
  }
}
