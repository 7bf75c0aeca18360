module @module {
  func.func @main(%arg0: !torch.vtensor<[256,600],f32>, %arg1: !torch.vtensor<[256,600],si32>) -> !torch.vtensor<[256],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %int3 = torch.constant.int 3
    %cpu = torch.constant.device "cpu"
    %int0 = torch.constant.int 0
    torch.aten._assert_tensor_metadata %arg1, %none, %none_0, %int3, %cpu, %int0 : !torch.vtensor<[256,600],si32>, !torch.none, !torch.none, !torch.int, !torch.Device, !torch.int
    %int6 = torch.constant.int 6
    %false = torch.constant.bool false
    %false_1 = torch.constant.bool false
    %none_2 = torch.constant.none
    %0 = torch.aten.to.dtype %arg1, %int6, %false, %false_1, %none_2 : !torch.vtensor<[256,600],si32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[256,600],f32>
    %1 = torch.aten.mul.Tensor %arg0, %0 : !torch.vtensor<[256,600],f32>, !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %int0_3 = torch.constant.int 0
    %none_4 = torch.constant.none
    %2 = torch.aten.clamp %arg0, %int0_3, %none_4 : !torch.vtensor<[256,600],f32>, !torch.int, !torch.none -> !torch.vtensor<[256,600],f32>
    %int1 = torch.constant.int 1
    %3 = torch.aten.sub.Tensor %1, %2, %int1 : !torch.vtensor<[256,600],f32>, !torch.vtensor<[256,600],f32>, !torch.int -> !torch.vtensor<[256,600],f32>
    %4 = torch.aten.abs %arg0 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %5 = torch.aten.neg %4 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %6 = torch.aten.exp %5 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %7 = torch.aten.log1p %6 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %int1_5 = torch.constant.int 1
    %8 = torch.aten.sub.Tensor %3, %7, %int1_5 : !torch.vtensor<[256,600],f32>, !torch.vtensor<[256,600],f32>, !torch.int -> !torch.vtensor<[256,600],f32>
    %9 = torch.aten.exp %8 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %int1_6 = torch.constant.int 1
    %int1_7 = torch.constant.int 1
    %10 = torch.aten.rsub.Scalar %9, %int1_6, %int1_7 : !torch.vtensor<[256,600],f32>, !torch.int, !torch.int -> !torch.vtensor<[256,600],f32>
    %int2 = torch.constant.int 2
    %11 = torch.aten.pow.Tensor_Scalar %10, %int2 : !torch.vtensor<[256,600],f32>, !torch.int -> !torch.vtensor<[256,600],f32>
    %12 = torch.aten.neg %11 : !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %13 = torch.aten.mul.Tensor %12, %8 : !torch.vtensor<[256,600],f32>, !torch.vtensor<[256,600],f32> -> !torch.vtensor<[256,600],f32>
    %int-1 = torch.constant.int -1
    %14 = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
    %false_8 = torch.constant.bool false
    %none_9 = torch.constant.none
    %15 = torch.aten.mean.dim %13, %14, %false_8, %none_9 : !torch.vtensor<[256,600],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[256],f32>
    return %15 : !torch.vtensor<[256],f32>
  }
}
