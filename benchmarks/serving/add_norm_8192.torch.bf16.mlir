module @module {
  func.func @main(%arg0: !torch.vtensor<[8192,4096],bf16>, %arg1: !torch.vtensor<[8192,4096],bf16>, %arg2: !torch.vtensor<[4096],bf16>) -> (!torch.vtensor<[8192,4096],bf16>, !torch.vtensor<[8192,4096],bf16>) attributes {torch.assume_strict_symbolic_shapes} {
    %int1 = torch.constant.int 1
    %0 = torch.aten.add.Tensor %arg0, %arg1, %int1 : !torch.vtensor<[8192,4096],bf16>, !torch.vtensor<[8192,4096],bf16>, !torch.int -> !torch.vtensor<[8192,4096],bf16>
    %int1_0 = torch.constant.int 1
    %1 = torch.aten.add.Tensor %arg0, %arg1, %int1_0 : !torch.vtensor<[8192,4096],bf16>, !torch.vtensor<[8192,4096],bf16>, !torch.int -> !torch.vtensor<[8192,4096],bf16>
    %none = torch.constant.none
    %none_1 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %1, %none, %none_1, %int15, %cpu, %int0 : !torch.vtensor<[8192,4096],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_2 = torch.constant.bool false
    %none_3 = torch.constant.none
    %2 = torch.aten.to.dtype %1, %int6, %false, %false_2, %none_3 : !torch.vtensor<[8192,4096],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[8192,4096],f32>
    %3 = torch.aten.square %2 : !torch.vtensor<[8192,4096],f32> -> !torch.vtensor<[8192,4096],f32>
    %int-1 = torch.constant.int -1
    %4 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_4 = torch.constant.none
    %5 = torch.aten.mean.dim %3, %4, %true, %none_4 : !torch.vtensor<[8192,4096],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[8192,1],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1_5 = torch.constant.int 1
    %6 = torch.aten.add.Scalar %5, %float9.999990e-07, %int1_5 : !torch.vtensor<[8192,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[8192,1],f32>
    %7 = torch.aten.rsqrt %6 : !torch.vtensor<[8192,1],f32> -> !torch.vtensor<[8192,1],f32>
    %8 = torch.aten.mul.Tensor %2, %7 : !torch.vtensor<[8192,4096],f32>, !torch.vtensor<[8192,1],f32> -> !torch.vtensor<[8192,4096],f32>
    %none_6 = torch.constant.none
    %none_7 = torch.constant.none
    %int6_8 = torch.constant.int 6
    %cpu_9 = torch.constant.device "cpu"
    %int0_10 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %8, %none_6, %none_7, %int6_8, %cpu_9, %int0_10 : !torch.vtensor<[8192,4096],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_11 = torch.constant.int 15
    %false_12 = torch.constant.bool false
    %false_13 = torch.constant.bool false
    %none_14 = torch.constant.none
    %9 = torch.aten.to.dtype %8, %int15_11, %false_12, %false_13, %none_14 : !torch.vtensor<[8192,4096],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[8192,4096],bf16>
    %10 = torch.aten.mul.Tensor %arg2, %9 : !torch.vtensor<[4096],bf16>, !torch.vtensor<[8192,4096],bf16> -> !torch.vtensor<[8192,4096],bf16>
    return %0, %10 : !torch.vtensor<[8192,4096],bf16>, !torch.vtensor<[8192,4096],bf16>
  }
}
