module @module {
  func.func @main(%arg0: !torch.vtensor<[1,4,128,64],f16>, %arg1: !torch.vtensor<[1,2,128,64],f16>, %arg2: !torch.vtensor<[1,2,128,64],f16>) -> !torch.vtensor<[1,4,128,64],f16> attributes {torch.assume_strict_symbolic_shapes} {
    %int2 = torch.constant.int 2
    %int1 = torch.constant.int 1
    %none = torch.constant.none
    %0 = torch.aten.repeat_interleave.self_int %arg1, %int2, %int1, %none : !torch.vtensor<[1,2,128,64],f16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,4,128,64],f16>
    %int2_0 = torch.constant.int 2
    %int1_1 = torch.constant.int 1
    %none_2 = torch.constant.none
    %1 = torch.aten.repeat_interleave.self_int %arg2, %int2_0, %int1_1, %none_2 : !torch.vtensor<[1,2,128,64],f16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,4,128,64],f16>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %2 = torch.aten.transpose.int %0, %int-1, %int-2 : !torch.vtensor<[1,4,128,64],f16>, !torch.int, !torch.int -> !torch.vtensor<[1,4,64,128],f16>
    %3 = torch.aten.matmul %arg0, %2 : !torch.vtensor<[1,4,128,64],f16>, !torch.vtensor<[1,4,64,128],f16> -> !torch.vtensor<[1,4,128,128],f16>
    %float1.250000e-01 = torch.constant.float 1.250000e-01
    %4 = torch.aten.mul.Scalar %3, %float1.250000e-01 : !torch.vtensor<[1,4,128,128],f16>, !torch.float -> !torch.vtensor<[1,4,128,128],f16>
    %int30 = torch.constant.int 30
    %5 = torch.aten.div.Scalar %4, %int30 : !torch.vtensor<[1,4,128,128],f16>, !torch.int -> !torch.vtensor<[1,4,128,128],f16>
    %6 = torch.aten.tanh %5 : !torch.vtensor<[1,4,128,128],f16> -> !torch.vtensor<[1,4,128,128],f16>
    %int30_3 = torch.constant.int 30
    %7 = torch.aten.mul.Scalar %6, %int30_3 : !torch.vtensor<[1,4,128,128],f16>, !torch.int -> !torch.vtensor<[1,4,128,128],f16>
    %int128 = torch.constant.int 128
    %int128_4 = torch.constant.int 128
    %8 = torch.prim.ListConstruct %int128, %int128_4 : (!torch.int, !torch.int) -> !torch.list<int>
    %int11 = torch.constant.int 11
    %none_5 = torch.constant.none
    %cpu = torch.constant.device "cpu"
    %false = torch.constant.bool false
    %9 = torch.aten.ones %8, %int11, %none_5, %cpu, %false : !torch.list<int>, !torch.int, !torch.none, !torch.Device, !torch.bool -> !torch.vtensor<[128,128],i1>
    %int1_6 = torch.constant.int 1
    %10 = torch.aten.triu %9, %int1_6 : !torch.vtensor<[128,128],i1>, !torch.int -> !torch.vtensor<[128,128],i1>
    %float-6.550400e04 = torch.constant.float -6.550400e+04
    %11 = torch.aten.masked_fill.Scalar %7, %10, %float-6.550400e04 : !torch.vtensor<[1,4,128,128],f16>, !torch.vtensor<[128,128],i1>, !torch.float -> !torch.vtensor<[1,4,128,128],f16>
    %int-1_7 = torch.constant.int -1
    %int6 = torch.constant.int 6
    %12 = torch.aten.softmax.int %11, %int-1_7, %int6 : !torch.vtensor<[1,4,128,128],f16>, !torch.int, !torch.int -> !torch.vtensor<[1,4,128,128],f32>
    %none_8 = torch.constant.none
    %none_9 = torch.constant.none
    %int6_10 = torch.constant.int 6
    %cpu_11 = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %12, %none_8, %none_9, %int6_10, %cpu_11, %int0 : !torch.vtensor<[1,4,128,128],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int5 = torch.constant.int 5
    %false_12 = torch.constant.bool false
    %false_13 = torch.constant.bool false
    %none_14 = torch.constant.none
    %13 = torch.aten.to.dtype %12, %int5, %false_12, %false_13, %none_14 : !torch.vtensor<[1,4,128,128],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,4,128,128],f16>
    %14 = torch.aten.matmul %13, %1 : !torch.vtensor<[1,4,128,128],f16>, !torch.vtensor<[1,4,128,64],f16> -> !torch.vtensor<[1,4,128,64],f16>
    return %14 : !torch.vtensor<[1,4,128,64],f16>
  }
}
