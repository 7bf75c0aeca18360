module @module {
  func.func @main(%arg0: !torch.vtensor<[256,768],bf16>, %arg1: !torch.vtensor<[256,768],bf16>, %arg2: !torch.vtensor<[768],bf16>) -> (!torch.vtensor<[256,768],bf16>, !torch.vtensor<[256,768],bf16>) attributes {torch.assume_strict_symbolic_shapes} {
    %int1 = torch.constant.int 1
    %0 = torch.aten.add.Tensor %arg0, %arg1, %int1 : !torch.vtensor<[256,768],bf16>, !torch.vtensor<[256,768],bf16>, !torch.int -> !torch.vtensor<[256,768],bf16>
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %0, %none, %none_0, %int15, %cpu, %int0 : !torch.vtensor<[256,768],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %1 = torch.aten.to.dtype %0, %int6, %false, %false_1, %none_2 : !torch.vtensor<[256,768],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[256,768],f32>
    %2 = torch.aten.square %1 : !torch.vtensor<[256,768],f32> -> !torch.vtensor<[256,768],f32>
    %int-1 = torch.constant.int -1
    %3 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_3 = torch.constant.none
    %4 = torch.aten.mean.dim %2, %3, %true, %none_3 : !torch.vtensor<[256,768],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[256,1],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1_4 = torch.constant.int 1
    %5 = torch.aten.add.Scalar %4, %float9.999990e-07, %int1_4 : !torch.vtensor<[256,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[256,1],f32>
    %6 = torch.aten.rsqrt %5 : !torch.vtensor<[256,1],f32> -> !torch.vtensor<[256,1],f32>
    %7 = torch.aten.mul.Tensor %1, %6 : !torch.vtensor<[256,768],f32>, !torch.vtensor<[256,1],f32> -> !torch.vtensor<[256,768],f32>
    %none_5 = torch.constant.none
    %none_6 = torch.constant.none
    %int15_7 = torch.constant.int 15
    %cpu_8 = torch.constant.device "cpu"
    %int0_9 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg2, %none_5, %none_6, %int15_7, %cpu_8, %int0_9 : !torch.vtensor<[768],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_10 = torch.constant.int 6
    %false_11 = torch.constant.bool false
    %false_12 = torch.constant.bool false
    %none_13 = torch.constant.none
    %8 = torch.aten.to.dtype %arg2, %int6_10, %false_11, %false_12, %none_13 : !torch.vtensor<[768],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[768],f32>
    %int1_14 = torch.constant.int 1
    %int1_15 = torch.constant.int 1
    %9 = torch.aten.add.Scalar %8, %int1_14, %int1_15 : !torch.vtensor<[768],f32>, !torch.int, !torch.int -> !torch.vtensor<[768],f32>
    %10 = torch.aten.mul.Tensor %7, %9 : !torch.vtensor<[256,768],f32>, !torch.vtensor<[768],f32> -> !torch.vtensor<[256,768],f32>
    %none_16 = torch.constant.none
    %none_17 = torch.constant.none
    %int6_18 = torch.constant.int 6
    %cpu_19 = torch.constant.device "cpu"
    %int0_20 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %10, %none_16, %none_17, %int6_18, %cpu_19, %int0_20 : !torch.vtensor<[256,768],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_21 = torch.constant.int 15
    %false_22 = torch.constant.bool false
    %false_23 = torch.constant.bool false
    %none_24 = torch.constant.none
    %11 = torch.aten.to.dtype %10, %int15_21, %false_22, %false_23, %none_24 : !torch.vtensor<[256,768],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[256,768],bf16>
    return %0, %11 : !torch.vtensor<[256,768],bf16>, !torch.vtensor<[256,768],bf16>
  }
}
