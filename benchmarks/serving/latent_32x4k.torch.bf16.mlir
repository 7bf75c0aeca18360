module @module {
  func.func @main(%arg0: !torch.vtensor<[32,16,576],bf16>, %arg1: !torch.vtensor<[32,4096,576],bf16>) -> !torch.vtensor<[32,16,512],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %0 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[32,4096,576],bf16>, !torch.int, !torch.int -> !torch.vtensor<[32,576,4096],bf16>
    %1 = torch.aten.matmul %arg0, %0 : !torch.vtensor<[32,16,576],bf16>, !torch.vtensor<[32,576,4096],bf16> -> !torch.vtensor<[32,16,4096],bf16>
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %1, %none, %none_0, %int15, %cpu, %int0 : !torch.vtensor<[32,16,4096],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %2 = torch.aten.to.dtype %1, %int6, %false, %false_1, %none_2 : !torch.vtensor<[32,16,4096],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[32,16,4096],f32>
    %float4.166670e-02 = torch.constant.float 0.041666666666666664
    %3 = torch.aten.mul.Scalar %2, %float4.166670e-02 : !torch.vtensor<[32,16,4096],f32>, !torch.float -> !torch.vtensor<[32,16,4096],f32>
    %int2 = torch.constant.int 2
    %int0_3 = torch.constant.int 0
    %int512 = torch.constant.int 512
    %int1 = torch.constant.int 1
    %4 = torch.aten.slice.Tensor %arg1, %int2, %int0_3, %int512, %int1 : !torch.vtensor<[32,4096,576],bf16>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[32,4096,512],bf16>
    %int-1_4 = torch.constant.int -1
    %none_5 = torch.constant.none
    %5 = torch.aten.softmax.int %3, %int-1_4, %none_5 : !torch.vtensor<[32,16,4096],f32>, !torch.int, !torch.none -> !torch.vtensor<[32,16,4096],f32>
    %none_6 = torch.constant.none
    %none_7 = torch.constant.none
    %int6_8 = torch.constant.int 6
    %cpu_9 = torch.constant.device "cpu"
    %int0_10 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %5, %none_6, %none_7, %int6_8, %cpu_9, %int0_10 : !torch.vtensor<[32,16,4096],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15_11 = torch.constant.int 15
    %false_12 = torch.constant.bool false
    %false_13 = torch.constant.bool false
    %none_14 = torch.constant.none
    %6 = torch.aten.to.dtype %5, %int15_11, %false_12, %false_13, %none_14 : !torch.vtensor<[32,16,4096],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[32,16,4096],bf16>
    %7 = torch.aten.matmul %6, %4 : !torch.vtensor<[32,16,4096],bf16>, !torch.vtensor<[32,4096,512],bf16> -> !torch.vtensor<[32,16,512],bf16>
    return %7 : !torch.vtensor<[32,16,512],bf16>
  }
}
