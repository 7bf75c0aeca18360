module @module {
  func.func @main(%arg0: !torch.vtensor<[256,1000],f32>, %arg1: !torch.vtensor<[256],si32>) -> !torch.vtensor<[256],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int3 = torch.constant.int 3
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none, %none_0, %int3, %cpu, %int0 : !torch.vtensor<[256],si32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int4 = torch.constant.int 4
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg1, %int4, %false, %false_1, %none_2 : !torch.vtensor<[256],si32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[256],si64>
    %none_3 = torch.constant.none
    %int0_4 = torch.constant.int 0
    %int-100 = torch.constant.int -100
    %float0.000000e00 = torch.constant.float 0.000000e+00
    %1 = torch.aten.cross_entropy_loss %arg0, %0, %none_3, %int0_4, %int-100, %float0.000000e00 : !torch.vtensor<[256,1000],f32>, !torch.vtensor<[256],si64>, !torch.none, !torch.int, !torch.int, !torch.float -> !torch.vtensor<[256],f32>
    return %1 : !torch.vtensor<[256],f32>
  }
}
