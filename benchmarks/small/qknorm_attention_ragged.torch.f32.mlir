module @module {
  func.func @main(%arg0: !torch.vtensor<[1,6,1,40],f32>, %arg1: !torch.vtensor<[1,2,203,40],f32>, %arg2: !torch.vtensor<[1,2,203,40],f32>, %arg3: !torch.vtensor<[40],f32>, %arg4: !torch.vtensor<[40],f32>) -> !torch.vtensor<[1,6,1,40],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int6 = torch.constant.int 6
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg0, %none, %none_0, %int6, %cpu, %int0 : !torch.vtensor<[1,6,1,40],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_1 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_2 = torch.constant.bool false
    %none_3 = torch.constant.none
    %0 = torch.aten.to.dtype %arg0, %int6_1, %false, %false_2, %none_3 : !torch.vtensor<[1,6,1,40],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,6,1,40],f32>
    %int2 = torch.constant.int 2
    %1 = torch.aten.pow.Tensor_Scalar %0, %int2 : !torch.vtensor<[1,6,1,40],f32>, !torch.int -> !torch.vtensor<[1,6,1,40],f32>
    %int-1 = torch.constant.int -1
    %2 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none_4 = torch.constant.none
    %3 = torch.aten.mean.dim %1, %2, %true, %none_4 : !torch.vtensor<[1,6,1,40],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,6,1,1],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1 = torch.constant.int 1
    %4 = torch.aten.add.Scalar %3, %float9.999990e-07, %int1 : !torch.vtensor<[1,6,1,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[1,6,1,1],f32>
    %5 = torch.aten.rsqrt %4 : !torch.vtensor<[1,6,1,1],f32> -> !torch.vtensor<[1,6,1,1],f32>
    %6 = torch.aten.mul.Tensor %0, %5 : !torch.vtensor<[1,6,1,40],f32>, !torch.vtensor<[1,6,1,1],f32> -> !torch.vtensor<[1,6,1,40],f32>
    %none_5 = torch.constant.none
    %none_6 = torch.constant.none
    %int6_7 = torch.constant.int 6
    %cpu_8 = torch.constant.device "cpu"
    %int0_9 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %6, %none_5, %none_6, %int6_7, %cpu_8, %int0_9 : !torch.vtensor<[1,6,1,40],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_10 = torch.constant.int 6
    %false_11 = torch.constant.bool false
    %false_12 = torch.constant.bool false
    %none_13 = torch.constant.none
    %7 = torch.aten.to.dtype %6, %int6_10, %false_11, %false_12, %none_13 : !torch.vtensor<[1,6,1,40],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,6,1,40],f32>
    %8 = torch.aten.mul.Tensor %arg3, %7 : !torch.vtensor<[40],f32>, !torch.vtensor<[1,6,1,40],f32> -> !torch.vtensor<[1,6,1,40],f32>
    %none_14 = torch.constant.none
    %none_15 = torch.constant.none
    %int6_16 = torch.constant.int 6
    %cpu_17 = torch.constant.device "cpu"
    %int0_18 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none_14, %none_15, %int6_16, %cpu_17, %int0_18 : !torch.vtensor<[1,2,203,40],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_19 = torch.constant.int 6
    %false_20 = torch.constant.bool false
    %false_21 = torch.constant.bool false
    %none_22 = torch.constant.none
    %9 = torch.aten.to.dtype %arg1, %int6_19, %false_20, %false_21, %none_22 : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,203,40],f32>
    %int2_23 = torch.constant.int 2
    %10 = torch.aten.pow.Tensor_Scalar %9, %int2_23 : !torch.vtensor<[1,2,203,40],f32>, !torch.int -> !torch.vtensor<[1,2,203,40],f32>
    %int-1_24 = torch.constant.int -1
    %11 = torch.prim.ListConstruct %int-1_24 : (!torch.int) -> !torch.list<int>
    %true_25 = torch.constant.bool true
    %none_26 = torch.constant.none
    %12 = torch.aten.mean.dim %10, %11, %true_25, %none_26 : !torch.vtensor<[1,2,203,40],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,2,203,1],f32>
    %float9.999990e-07_27 = torch.constant.float 9.9999999999999995E-7
    %int1_28 = torch.constant.int 1
    %13 = torch.aten.add.Scalar %12, %float9.999990e-07_27, %int1_28 : !torch.vtensor<[1,2,203,1],f32>, !torch.float, !torch.int -> !torch.vtensor<[1,2,203,1],f32>
    %14 = torch.aten.rsqrt %13 : !torch.vtensor<[1,2,203,1],f32> -> !torch.vtensor<[1,2,203,1],f32>
    %15 = torch.aten.mul.Tensor %9, %14 : !torch.vtensor<[1,2,203,40],f32>, !torch.vtensor<[1,2,203,1],f32> -> !torch.vtensor<[1,2,203,40],f32>
    %none_29 = torch.constant.none
    %none_30 = torch.constant.none
    %int6_31 = torch.constant.int 6
    %cpu_32 = torch.constant.device "cpu"
    %int0_33 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %15, %none_29, %none_30, %int6_31, %cpu_32, %int0_33 : !torch.vtensor<[1,2,203,40],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_34 = torch.constant.int 6
    %false_35 = torch.constant.bool false
    %false_36 = torch.constant.bool false
    %none_37 = torch.constant.none
    %16 = torch.aten.to.dtype %15, %int6_34, %false_35, %false_36, %none_37 : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,2,203,40],f32>
    %17 = torch.aten.mul.Tensor %arg4, %16 : !torch.vtensor<[40],f32>, !torch.vtensor<[1,2,203,40],f32> -> !torch.vtensor<[1,2,203,40],f32>
    %int3 = torch.constant.int 3
    %int1_38 = torch.constant.int 1
    %none_39 = torch.constant.none
    %18 = torch.aten.repeat_interleave.self_int %17, %int3, %int1_38, %none_39 : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,6,203,40],f32>
    %int3_40 = torch.constant.int 3
    %int1_41 = torch.constant.int 1
    %none_42 = torch.constant.none
    %19 = torch.aten.repeat_interleave.self_int %arg2, %int3_40, %int1_41, %none_42 : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,6,203,40],f32>
    %int-1_43 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %20 = torch.aten.transpose.int %18, %int-1_43, %int-2 : !torch.vtensor<[1,6,203,40],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,6,40,203],f32>
    %21 = torch.aten.matmul %8, %20 : !torch.vtensor<[1,6,1,40],f32>, !torch.vtensor<[1,6,40,203],f32> -> !torch.vtensor<[1,6,1,203],f32>
    %float1.581140e-01 = torch.constant.float 0.15811388300841897
    %22 = torch.aten.mul.Scalar %21, %float1.581140e-01 : !torch.vtensor<[1,6,1,203],f32>, !torch.float -> !torch.vtensor<[1,6,1,203],f32>
    %int-1_44 = torch.constant.int -1
    %int6_45 = torch.constant.int 6
    %23 = torch.aten.softmax.int %22, %int-1_44, %int6_45 : !torch.vtensor<[1,6,1,203],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,6,1,203],f32>
    %none_46 = torch.constant.none
    %none_47 = torch.constant.none
    %int6_48 = torch.constant.int 6
    %cpu_49 = torch.constant.device "cpu"
    %int0_50 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %23, %none_46, %none_47, %int6_48, %cpu_49, %int0_50 : !torch.vtensor<[1,6,1,203],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_51 = torch.constant.int 6
    %false_52 = torch.constant.bool false
    %false_53 = torch.constant.bool false
    %none_54 = torch.constant.none
    %24 = torch.aten.to.dtype %23, %int6_51, %false_52, %false_53, %none_54 : !torch.vtensor<[1,6,1,203],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,6,1,203],f32>
    %25 = torch.aten.matmul %24, %19 : !torch.vtensor<[1,6,1,203],f32>, !torch.vtensor<[1,6,203,40],f32> -> !torch.vtensor<[1,6,1,40],f32>
    return %25 : !torch.vtensor<[1,6,1,40],f32>
  }
}
