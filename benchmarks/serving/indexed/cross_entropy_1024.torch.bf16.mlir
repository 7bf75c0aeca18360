module @module {
  func.func @main(%arg0: !torch.vtensor<[1024,128256],bf16>, %arg1: !torch.vtensor<[1024],si32>) -> !torch.vtensor<[1024],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int15 = torch.constant.int 15
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg0, %none, %none_0, %int15, %cpu, %int0 : !torch.vtensor<[1024,128256],bf16>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg0, %int6, %false, %false_1, %none_2 : !torch.vtensor<[1024,128256],bf16>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1024,128256],f32>
    %int-1 = torch.constant.int -1
    %none_3 = torch.constant.none
    %1 = torch.aten.log_softmax.int %0, %int-1, %none_3 : !torch.vtensor<[1024,128256],f32>, !torch.int, !torch.none -> !torch.vtensor<[1024,128256],f32>
    %none_4 = torch.constant.none
    %none_5 = torch.constant.none
    %int3 = torch.constant.int 3
    %cpu_6 = torch.constant.device "cpu"
    %int0_7 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none_4, %none_5, %int3, %cpu_6, %int0_7 : !torch.vtensor<[1024],si32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int4 = torch.constant.int 4
    %false_8 = torch.constant.bool false
    %false_9 = torch.constant.bool false
    %none_10 = torch.constant.none
    %2 = torch.aten.to.dtype %arg1, %int4, %false_8, %false_9, %none_10 : !torch.vtensor<[1024],si32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[1024],si64>
    %int1 = torch.constant.int 1
    %3 = torch.aten.unsqueeze %2, %int1 : !torch.vtensor<[1024],si64>, !torch.int -> !torch.vtensor<[1024,1],si64>
    %int1_11 = torch.constant.int 1
    %false_12 = torch.constant.bool false
    %4 = torch.aten.gather %1, %int1_11, %3, %false_12 : !torch.vtensor<[1024,128256],f32>, !torch.int, !torch.vtensor<[1024,1],si64>, !torch.bool -> !torch.vtensor<[1024,1],f32>
    %int1_13 = torch.constant.int 1
    %5 = torch.aten.squeeze.dim %4, %int1_13 : !torch.vtensor<[1024,1],f32>, !torch.int -> !torch.vtensor<[1024],f32>
    %6 = torch.aten.neg %5 : !torch.vtensor<[1024],f32> -> !torch.vtensor<[1024],f32>
    return %6 : !torch.vtensor<[1024],f32>
  }
}
