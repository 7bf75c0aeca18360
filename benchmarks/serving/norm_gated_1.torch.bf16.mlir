module @module {
  func.func @main(%arg0: !torch.vtensor<[1,4096],bf16>, %arg1: !torch.vtensor<[4096],bf16>, %arg2: !torch.vtensor<[14336,4096],bf16>, %arg3: !torch.vtensor<[14336,4096],bf16>) -> !torch.vtensor<[1,14336],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg0, %none, %none_0, %int15, %cpu, %int0 : !torch.vtensor<[1,4096],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg0, %int6, %false, %false_1, %none_2 : !torch.vtensor<[1,4096],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,4096],f32>
    %1 = torch.aten.square %0 : !torch.vtensor<[1,4096],f32> -> !torch.vtensor<[1,4096],f32>
    %int-1 = torch.constant.int -1
    %2 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_3 = torch.constant.none
    %3 = torch.aten.mean.dim %1, %2, %true, %none_3 : !torch.vtensor<[1,4096],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,1],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1 = torch.constant.int 1
    %4 = torch.aten.add.Scalar %3, %float9.999990e-07, %int1 : !torch.vtensor<[1,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[1,1],f32>
    %5 = torch.aten.rsqrt %4 : !torch.vtensor<[1,1],f32> -> !torch.vtensor<[1,1],f32>
    %6 = torch.aten.mul.Tensor %0, %5 : !torch.vtensor<[1,4096],f32>, !torch.vtensor<[1,1],f32> -> !torch.vtensor<[1,4096],f32>
    %none_4 = torch.constant.none
    %none_5 = torch.constant.none
    %int6_6 = torch.constant.int 6
    %cpu_7 = torch.constant.device "cpu"
    %int0_8 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %6, %none_4, %none_5, %int6_6, %cpu_7, %int0_8 : !torch.vtensor<[1,4096],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_9 = torch.constant.int 15
    %false_10 = torch.constant.bool false
    %false_11 = torch.constant.bool false
    %none_12 = torch.constant.none
    %7 = torch.aten.to.dtype %6, %int15_9, %false_10, %false_11, %none_12 : !torch.vtensor<[1,4096],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,4096],bf16>
    %8 = torch.aten.mul.Tensor %arg1, %7 : !torch.vtensor<[4096],bf16>, !torch.vtensor<[1,4096],bf16> -> !torch.vtensor<[1,4096],bf16>
    %none_13 = torch.constant.none
    %9 = torch.aten.linear %8, %arg2, %none_13 : !torch.vtensor<[1,4096],bf16>, !torch.vtensor<[14336,4096],bf16>, !torch.none -> !torch.vtensor<[1,14336],bf16>
    %10 = torch.aten.silu %9 : !torch.vtensor<[1,14336],bf16> -> !torch.vtensor<[1,14336],bf16>
    %none_14 = torch.constant.none
    %11 = torch.aten.linear %8, %arg3, %none_14 : !torch.vtensor<[1,4096],bf16>, !torch.vtensor<[14336,4096],bf16>, !torch.none -> !torch.vtensor<[1,14336],bf16>
    %12 = torch.aten.mul.Tensor %10, %11 : !torch.vtensor<[1,14336],bf16>, !torch.vtensor<[1,14336],bf16> -> !torch.vtensor<[1,14336],bf16>
    return %12 : !torch.vtensor<[1,14336],bf16>
  }
}
