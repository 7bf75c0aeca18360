module @module {
  func.func @main(%arg0: !torch.vtensor<[32,32,1,128],bf16>, %arg1: !torch.vtensor<[32,8,2048,128],bf16>, %arg2: !torch.vtensor<[32,8,2048,128],bf16>) -> !torch.vtensor<[32,32,1,128],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int32 = torch.constant.int 32
    %int8 = torch.constant.int 8
    %int-1 = torch.constant.int -1
    %int128 = torch.constant.int 128
    %0 = torch.prim.ListConstruct %int32, %int8, %int-1, %int128 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %1 = torch.aten.reshape %arg0, %0 : !torch.vtensor<[32,32,1,128],bf16>, !torch.list<int> -> !torch.vtensor<[32,8,4,128],bf16>
    %int-1_0 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %2 = torch.aten.transpose.int %arg1, %int-1_0, %int-2 : !torch.vtensor<[32,8,2048,128],bf16>, !torch.int, !torch.int -> !torch.vtensor<[32,8,128,2048],bf16>
    %3 = torch.aten.matmul %1, %2 : !torch.vtensor<[32,8,4,128],bf16>, !torch.vtensor<[32,8,128,2048],bf16> -> !torch.vtensor<[32,8,4,2048],bf16>
    %none = torch.constant.none
    %none_1 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %3, %none, %none_1, %int15, %cpu, %int0 : !torch.vtensor<[32,8,4,2048],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_2 = torch.constant.bool false
    %none_3 = torch.constant.none
    %4 = torch.aten.to.dtype %3, %int6, %false, %false_2, %none_3 : !torch.vtensor<[32,8,4,2048],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[32,8,4,2048],f32>
    %float8.838830e-02 = torch.constant.float 0.088388347648318447
    %5 = torch.aten.mul.Scalar %4, %float8.838830e-02 : !torch.vtensor<[32,8,4,2048],f32>, !torch.float -> !torch.vtensor<[32,8,4,2048],f32>
    %int-1_4 = torch.constant.int -1
    %none_5 = torch.constant.none
    %6 = torch.aten.softmax.int %5, %int-1_4, %none_5 : !torch.vtensor<[32,8,4,2048],f32>, !torch.int, !torch.none -> !torch.vtensor<[32,8,4,2048],f32>
    %none_6 = torch.constant.none
    %none_7 = torch.constant.none
    %int6_8 = torch.constant.int 6
    %cpu_9 = torch.constant.device "cpu"
    %int0_10 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %6, %none_6, %none_7, %int6_8, %cpu_9, %int0_10 : !torch.vtensor<[32,8,4,2048],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_11 = torch.constant.int 15
    %false_12 = torch.constant.bool false
    %false_13 = torch.constant.bool false
    %none_14 = torch.constant.none
    %7 = torch.aten.to.dtype %6, %int15_11, %false_12, %false_13, %none_14 : !torch.vtensor<[32,8,4,2048],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[32,8,4,2048],bf16>
    %8 = torch.aten.matmul %7, %arg2 : !torch.vtensor<[32,8,4,2048],bf16>, !torch.vtensor<[32,8,2048,128],bf16> -> !torch.vtensor<[32,8,4,128],bf16>
    %int32_15 = torch.constant.int 32
    %int32_16 = torch.constant.int 32
    %int1 = torch.constant.int 1
    %int128_17 = torch.constant.int 128
    %9 = torch.prim.ListConstruct %int32_15, %int32_16, %int1, %int128_17 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %10 = torch.aten.reshape %8, %9 : !torch.vtensor<[32,8,4,128],bf16>, !torch.list<int> -> !torch.vtensor<[32,32,1,128],bf16>
    return %10 : !torch.vtensor<[32,32,1,128],bf16>
  }
}
