module @module {
  func.func @main(%arg0: !torch.vtensor<[1,8,1,64],bf16>, %arg1: !torch.vtensor<[1,2,256,64],bf16>, %arg2: !torch.vtensor<[1,2,256,64],bf16>, %arg3: !torch.vtensor<[64],bf16>, %arg4: !torch.vtensor<[64],bf16>) -> !torch.vtensor<[1,8,1,64],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg0, %none, %none_0, %int15, %cpu, %int0 : !torch.vtensor<[1,8,1,64],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg0, %int6, %false, %false_1, %none_2 : !torch.vtensor<[1,8,1,64],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,8,1,64],f32>
    %int2 = torch.constant.int 2
    %1 = torch.aten.pow.Tensor_Scalar %0, %int2 : !torch.vtensor<[1,8,1,64],f32>, !torch.int -> !torch.vtensor<[1,8,1,64],f32>
    %int-1 = torch.constant.int -1
    %2 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_3 = torch.constant.none
    %3 = torch.aten.mean.dim %1, %2, %true, %none_3 : !torch.vtensor<[1,8,1,64],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,8,1,1],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1 = torch.constant.int 1
    %4 = torch.aten.add.Scalar %3, %float9.999990e-07, %int1 : !torch.vtensor<[1,8,1,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[1,8,1,1],f32>
    %5 = torch.aten.rsqrt %4 : !torch.vtensor<[1,8,1,1],f32> -> !torch.vtensor<[1,8,1,1],f32>
    %6 = torch.aten.mul.Tensor %0, %5 : !torch.vtensor<[1,8,1,64],f32>, !torch.vtensor<[1,8,1,1],f32> -> !torch.vtensor<[1,8,1,64],f32>
    %none_4 = torch.constant.none
    %none_5 = torch.constant.none
    %int6_6 = torch.constant.int 6
    %cpu_7 = torch.constant.device "cpu"
    %int0_8 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %6, %none_4, %none_5, %int6_6, %cpu_7, %int0_8 : !torch.vtensor<[1,8,1,64],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_9 = torch.constant.int 15
    %false_10 = torch.constant.bool false
    %false_11 = torch.constant.bool false
    %none_12 = torch.constant.none
    %7 = torch.aten.to.dtype %6, %int15_9, %false_10, %false_11, %none_12 : !torch.vtensor<[1,8,1,64],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,8,1,64],bf16>
    %8 = torch.aten.mul.Tensor %arg3, %7 : !torch.vtensor<[64],bf16>, !torch.vtensor<[1,8,1,64],bf16> -> !torch.vtensor<[1,8,1,64],bf16>
    %none_13 = torch.constant.none
    %none_14 = torch.constant.none
    %int15_15 = torch.constant.int 15
    %cpu_16 = torch.constant.device "cpu"
    %int0_17 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none_13, %none_14, %int15_15, %cpu_16, %int0_17 : !torch.vtensor<[1,2,256,64],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_18 = torch.constant.int 6
    %false_19 = torch.constant.bool false
    %false_20 = torch.constant.bool false
    %none_21 = torch.constant.none
    %9 = torch.aten.to.dtype %arg1, %int6_18, %false_19, %false_20, %none_21 : !torch.vtensor<[1,2,256,64],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,256,64],f32>
    %int2_22 = torch.constant.int 2
    %10 = torch.aten.pow.Tensor_Scalar %9, %int2_22 : !torch.vtensor<[1,2,256,64],f32>, !torch.int -> !torch.vtensor<[1,2,256,64],f32>
    %int-1_23 = torch.constant.int -1
    %11 = torch.prim.ListConstruct %int-1_23 : (!torch.int) -> !torch.list<int>
    %true_24 = torch.constant.bool true
    %none_25 = torch.constant.none
    %12 = torch.aten.mean.dim %10, %11, %true_24, %none_25 : !torch.vtensor<[1,2,256,64],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,2,256,1],f32>
    %float9.999990e-07_26 = torch.constant.float 9.9999999999999995E-7
    %int1_27 = torch.constant.int 1
    %13 = torch.aten.add.Scalar %12, %float9.999990e-07_26, %int1_27 : !torch.vtensor<[1,2,256,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[1,2,256,1],f32>
    %14 = torch.aten.rsqrt %13 : !torch.vtensor<[1,2,256,1],f32> -> !torch.vtensor<[1,2,256,1],f32>
    %15 = torch.aten.mul.Tensor %9, %14 : !torch.vtensor<[1,2,256,64],f32>, !torch.vtensor<[1,2,256,1],f32> -> !torch.vtensor<[1,2,256,64],f32>
    %none_28 = torch.constant.none
    %none_29 = torch.constant.none
    %int6_30 = torch.constant.int 6
    %cpu_31 = torch.constant.device "cpu"
    %int0_32 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %15, %none_28, %none_29, %int6_30, %cpu_31, %int0_32 : !torch.vtensor<[1,2,256,64],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_33 = torch.constant.int 15
    %false_34 = torch.constant.bool false
    %false_35 = torch.constant.bool false
    %none_36 = torch.constant.none
    %16 = torch.aten.to.dtype %15, %int15_33, %false_34, %false_35, %none_36 : !torch.vtensor<[1,2,256,64],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,256,64],bf16>
    %17 = torch.aten.mul.Tensor %arg4, %16 : !torch.vtensor<[64],bf16>, !torch.vtensor<[1,2,256,64],bf16> -> !torch.vtensor<[1,2,256,64],bf16>
    %int4 = torch.constant.int 4
    %int1_37 = torch.constant.int 1
    %none_38 = torch.constant.none
    %18 = torch.aten.repeat_interleave.self_int %17, %int4, %int1_37, %none_38 : !torch.vtensor<[1,2,256,64],bf16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,8,256,64],bf16>
    %int4_39 = torch.constant.int 4
    %int1_40 = torch.constant.int 1
    %none_41 = torch.constant.none
    %19 = torch.aten.repeat_interleave.self_int %arg2, %int4_39, %int1_40, %none_41 : !torch.vtensor<[1,2,256,64],bf16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,8,256,64],bf16>
    %int-1_42 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %20 = torch.aten.transpose.int %18, %int-1_42, %int-2 : !torch.vtensor<[1,8,256,64],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,8,64,256],bf16>
    %21 = torch.aten.matmul %8, %20 : !torch.vtensor<[1,8,1,64],bf16>, !torch.vtensor<[1,8,64,256],bf16> -> !torch.vtensor<[1,8,1,256],bf16>
    %float1.250000e-01 = torch.constant.float 1.250000e-01
    %22 = torch.aten.mul.Scalar %21, %float1.250000e-01 : !torch.vtensor<[1,8,1,256],bf16>, !torch.float -> !torch.vtensor<[1,8,1,256],bf16>
    %int-1_43 = torch.constant.int -1
    %int6_44 = torch.constant.int 6
    %23 = torch.aten.softmax.int %22, %int-1_43, %int6_44 : !torch.vtensor<[1,8,1,256],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,8,1,256],f32>
    %none_45 = torch.constant.none
    %none_46 = torch.constant.none
    %int6_47 = torch.constant.int 6
    %cpu_48 = torch.constant.device "cpu"
    %int0_49 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %23, %none_45, %none_46, %int6_47, %cpu_48, %int0_49 : !torch.vtensor<[1,8,1,256],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_50 = torch.constant.int 15
    %false_51 = torch.constant.bool false
    %false_52 = torch.constant.bool false
    %none_53 = torch.constant.none
    %24 = torch.aten.to.dtype %23, %int15_50, %false_51, %false_52, %none_53 : !torch.vtensor<[1,8,1,256],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,8,1,256],bf16>
    %25 = torch.aten.matmul %24, %19 : !torch.vtensor<[1,8,1,256],bf16>, !torch.vtensor<[1,8,256,64],bf16> -> !torch.vtensor<[1,8,1,64],bf16>
    return %25 : !torch.vtensor<[1,8,1,64],bf16>
  }
}
