module @module {
  func.func @main(%arg0: !torch.vtensor<[1,16,4096,128],bf16>, %arg1: !torch.vtensor<[1,16,4096,128],bf16>, %arg2: !torch.vtensor<[1,16,4096,128],bf16>) -> !torch.vtensor<[1,16,4096,128],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int4096 = torch.constant.int 4096
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %cpu = torch.constant.device "cpu"
    %false = torch.constant.bool false
    %0 = torch.aten.arange %int4096, %none, %none_0, %cpu, %false : !torch.int, !torch.none, !torch.none, !torch.Device, !torch.bool -> !torch.vtensor<[4096],si64>
    %int1 = torch.constant.int 1
    %1 = torch.aten.unsqueeze %0, %int1 : !torch.vtensor<[4096],si64>, !torch.int -> !torch.vtensor<[4096,1],si64>
    %int1_1 = torch.constant.int 1
    %2 = torch.aten.sub.Tensor %1, %0, %int1_1 : !torch.vtensor<[4096,1],si64>, !torch.vtensor<[4096],si64>, !torch.int -> !torch.vtensor<[4096,4096],si64>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %3 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[1,16,4096,128],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,16,128,4096],bf16>
    %4 = torch.aten.matmul %arg0, %3 : !torch.vtensor<[1,16,4096,128],bf16>, !torch.vtensor<[1,16,128,4096],bf16> -> !torch.vtensor<[1,16,4096,4096],bf16>
    %none_2 = torch.constant.none
    %none_3 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu_4 = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %4, %none_2, %none_3, %int15, %cpu_4, %int0 : !torch.vtensor<[1,16,4096,4096],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false_5 = torch.constant.bool false
    %false_6 = torch.constant.bool false
    %none_7 = torch.constant.none
    %5 = torch.aten.to.dtype %4, %int6, %false_5, %false_6, %none_7 : !torch.vtensor<[1,16,4096,4096],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,16,4096,4096],f32>
    %float8.838830e-02 = torch.constant.float 0.088388347648318447
    %6 = torch.aten.mul.Scalar %5, %float8.838830e-02 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.float -> !torch.vtensor<[1,16,4096,4096],f32>
    %float3.000000e01 = torch.constant.float 3.000000e+01
    %7 = torch.aten.div.Scalar %6, %float3.000000e01 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.float -> !torch.vtensor<[1,16,4096,4096],f32>
    %8 = torch.aten.tanh %7 : !torch.vtensor<[1,16,4096,4096],f32> -> !torch.vtensor<[1,16,4096,4096],f32>
    %float3.000000e01_8 = torch.constant.float 3.000000e+01
    %9 = torch.aten.mul.Scalar %8, %float3.000000e01_8 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.float -> !torch.vtensor<[1,16,4096,4096],f32>
    %int0_9 = torch.constant.int 0
    %10 = torch.aten.lt.Scalar %2, %int0_9 : !torch.vtensor<[4096,4096],si64>, !torch.int -> !torch.vtensor<[4096,4096],i1>
    %float-Inf = torch.constant.float 0xFFF0000000000000
    %11 = torch.aten.masked_fill.Scalar %9, %10, %float-Inf : !torch.vtensor<[1,16,4096,4096],f32>, !torch.vtensor<[4096,4096],i1>, !torch.float -> !torch.vtensor<[1,16,4096,4096],f32>
    %int1024 = torch.constant.int 1024
    %12 = torch.aten.ge.Scalar %2, %int1024 : !torch.vtensor<[4096,4096],si64>, !torch.int -> !torch.vtensor<[4096,4096],i1>
    %float-Inf_10 = torch.constant.float 0xFFF0000000000000
    %13 = torch.aten.masked_fill.Scalar %11, %12, %float-Inf_10 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.vtensor<[4096,4096],i1>, !torch.float -> !torch.vtensor<[1,16,4096,4096],f32>
    %int-1_11 = torch.constant.int -1
    %none_12 = torch.constant.none
    %14 = torch.aten.softmax.int %13, %int-1_11, %none_12 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.int, !torch.none -> !torch.vtensor<[1,16,4096,4096],f32>
    %none_13 = torch.constant.none
    %none_14 = torch.constant.none
    %int6_15 = torch.constant.int 6
    %cpu_16 = torch.constant.device "cpu"
    %int0_17 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %14, %none_13, %none_14, %int6_15, %cpu_16, %int0_17 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_18 = torch.constant.int 15
    %false_19 = torch.constant.bool false
    %false_20 = torch.constant.bool false
    %none_21 = torch.constant.none
    %15 = torch.aten.to.dtype %14, %int15_18, %false_19, %false_20, %none_21 : !torch.vtensor<[1,16,4096,4096],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,16,4096,4096],bf16>
    %16 = torch.aten.matmul %15, %arg2 : !torch.vtensor<[1,16,4096,4096],bf16>, !torch.vtensor<[1,16,4096,128],bf16> -> !torch.vtensor<[1,16,4096,128],bf16>
    return %16 : !torch.vtensor<[1,16,4096,128],bf16>
  }
}
