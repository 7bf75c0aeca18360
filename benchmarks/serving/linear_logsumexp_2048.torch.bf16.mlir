module @module {
  func.func @main(%arg0: !torch.vtensor<[2048,2048],bf16>, %arg1: !torch.vtensor<[32000,2048],bf16>) -> !torch.vtensor<[2048],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %0 = torch.aten.linear %arg0, %arg1, %none : !torch.vtensor<[2048,2048],bf16>, !torch.vtensor<[32000,2048],bf16>, !torch.none -> !torch.vtensor<[2048,32000],bf16>
    %none_0 = torch.constant.none
    %none_1 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %0, %none_0, %none_1, %int15, %cpu, %int0 : !torch.vtensor<[2048,32000],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_2 = torch.constant.bool false
    %none_3 = torch.constant.none
    %1 = torch.aten.to.dtype %0, %int6, %false, %false_2, %none_3 : !torch.vtensor<[2048,32000],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[2048,32000],f32>
    %int-1 = torch.constant.int -1
    %2 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %false_4 = torch.constant.bool false
    %3 = torch.aten.amax %1, %2, %false_4 : !torch.vtensor<[2048,32000],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[2048],f32>
    %int-1_5 = torch.constant.int -1
    %4 = torch.aten.unsqueeze %3, %int-1_5 : !torch.vtensor<[2048],f32>, !torch.int -> !torch.vtensor<[2048,1],f32>
    %int1 = torch.constant.int 1
    %5 = torch.aten.sub.Tensor %1, %4, %int1 : !torch.vtensor<[2048,32000],f32>, !torch.vtensor<[2048,1],f32>, !torch.int -> !torch.vtensor<[2048,32000],f32>
    %6 = torch.aten.exp %5 : !torch.vtensor<[2048,32000],f32> -> !torch.vtensor<[2048,32000],f32>
    %int-1_6 = torch.constant.int -1
    %7 = torch.prim.ListConstruct %int-1_6 : (!torch.int) -> !torch.list<int>
    %false_7 = torch.constant.bool false
    %none_8 = torch.constant.none
    %8 = torch.aten.sum.dim_IntList %6, %7, %false_7, %none_8 : !torch.vtensor<[2048,32000],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[2048],f32>
    %9 = torch.aten.log %8 : !torch.vtensor<[2048],f32> -> !torch.vtensor<[2048],f32>
    %int1_9 = torch.constant.int 1
    %10 = torch.aten.add.Tensor %3, %9, %int1_9 : !torch.vtensor<[2048],f32>, !torch.vtensor<[2048],f32>, !torch.int -> !torch.vtensor<[2048],f32>
    return %10 : !torch.vtensor<[2048],f32>
  }
}
