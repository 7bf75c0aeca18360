module @module {
  func.func @main(%arg0: !torch.vtensor<[1,8,1,64],bf16>, %arg1: !torch.vtensor<[1,2,256,64],bf16>, %arg2: !torch.vtensor<[1,2,256,64],bf16>) -> !torch.vtensor<[1,8,1,64],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int4 = torch.constant.int 4
    %int1 = torch.constant.int 1
    %none = torch.constant.none
    %0 = torch.aten.repeat_interleave.self_int %arg1, %int4, %int1, %none : !torch.vtensor<[1,2,256,64],bf16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,8,256,64],bf16>
    %int4_0 = torch.constant.int 4
    %int1_1 = torch.constant.int 1
    %none_2 = torch.constant.none
    %1 = torch.aten.repeat_interleave.self_int %arg2, %int4_0, %int1_1, %none_2 : !torch.vtensor<[1,2,256,64],bf16>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,8,256,64],bf16>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %2 = torch.aten.transpose.int %0, %int-1, %int-2 : !torch.vtensor<[1,8,256,64],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,8,64,256],bf16>
    %3 = torch.aten.matmul %arg0, %2 : !torch.vtensor<[1,8,1,64],bf16>, !torch.vtensor<[1,8,64,256],bf16> -> !torch.vtensor<[1,8,1,256],bf16>
    %float1.250000e-01 = torch.constant.float 1.250000e-01
    %4 = torch.aten.mul.Scalar %3, %float1.250000e-01 : !torch.vtensor<[1,8,1,256],bf16>, !torch.float -> !torch.vtensor<[1,8,1,256],bf16>
    %int-1_3 = torch.constant.int -1
    %int6 = torch.constant.int 6
    %5 = torch.aten.softmax.int %4, %int-1_3, %int6 : !torch.vtensor<[1,8,1,256],bf16>, !torch.int, !torch.int -> !torch.vtensor<[1,8,1,256],f32>
    %none_4 = torch.constant.none
    %none_5 = torch.constant.none
    %int6_6 = torch.constant.int 6
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %5, %none_4, %none_5, %int6_6, %cpu, %int0 : !torch.vtensor<[1,8,1,256],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int15 = torch.constant.int 15
    %false = torch.constant.bool false
    %false_7 = torch.constant.bool false
    %none_8 = torch.constant.none
    %6 = torch.aten.to.dtype %5, %int15, %false, %false_7, %none_8 : !torch.vtensor<[1,8,1,256],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,8,1,256],bf16>
    %7 = torch.aten.matmul %6, %1 : !torch.vtensor<[1,8,1,256],bf16>, !torch.vtensor<[1,8,256,64],bf16> -> !torch.vtensor<[1,8,1,64],bf16>
    return %7 : !torch.vtensor<[1,8,1,64],bf16>
  }
}
