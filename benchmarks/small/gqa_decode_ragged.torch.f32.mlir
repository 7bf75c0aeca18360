module @module {
  func.func @main(%arg0: !torch.vtensor<[1,6,1,40],f32>, %arg1: !torch.vtensor<[1,2,203,40],f32>, %arg2: !torch.vtensor<[1,2,203,40],f32>) -> !torch.vtensor<[1,6,1,40],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int3 = torch.constant.int 3
    %int1 = torch.constant.int 1
    %none = torch.constant.none
    %0 = torch.aten.repeat_interleave.self_int %arg1, %int3, %int1, %none : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,6,203,40],f32>
    %int3_0 = torch.constant.int 3
    %int1_1 = torch.constant.int 1
    %none_2 = torch.constant.none
    %1 = torch.aten.repeat_interleave.self_int %arg2, %int3_0, %int1_1, %none_2 : !torch.vtensor<[1,2,203,40],f32>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1,6,203,40],f32>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %2 = torch.aten.transpose.int %0, %int-1, %int-2 : !torch.vtensor<[1,6,203,40],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,6,40,203],f32>
    %3 = torch.aten.matmul %arg0, %2 : !torch.vtensor<[1,6,1,40],f32>, !torch.vtensor<[1,6,40,203],f32> -> !torch.vtensor<[1,6,1,203],f32>
    %float1.581140e-01 = torch.constant.float 0.15811388300841897
    %4 = torch.aten.mul.Scalar %3, %float1.581140e-01 : !torch.vtensor<[1,6,1,203],f32>, !torch.float -> !torch.vtensor<[1,6,1,203],f32>
    %int-1_3 = torch.constant.int -1
    %int6 = torch.constant.int 6
    %5 = torch.aten.softmax.int %4, %int-1_3, %int6 : !torch.vtensor<[1,6,1,203],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,6,1,203],f32>
    %none_4 = torch.constant.none
    %none_5 = torch.constant.none
    %int6_6 = torch.constant.int 6
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %5, %none_4, %none_5, %int6_6, %cpu, %int0 : !torch.vtensor<[1,6,1,203],f32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6_7 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_8 = torch.constant.bool false
    %none_9 = torch.constant.none
    %6 = torch.aten.to.dtype %5, %int6_7, %false, %false_8, %none_9 : !torch.vtensor<[1,6,1,203],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1,6,1,203],f32>
    %7 = torch.aten.matmul %6, %1 : !torch.vtensor<[1,6,1,203],f32>, !torch.vtensor<[1,6,203,40],f32> -> !torch.vtensor<[1,6,1,40],f32>
    return %7 : !torch.vtensor<[1,6,1,40],f32>
  }
}
