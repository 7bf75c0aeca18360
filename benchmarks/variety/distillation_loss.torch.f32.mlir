module @module {
  func.func @main(%arg0: !torch.vtensor<[256,1000],f32>, %arg1: !torch.vtensor<[256,1000],f32>) -> !torch.vtensor<[256],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int2 = torch.constant.int 2
    %0 = torch.aten.div.Scalar %arg1, %int2 : !torch.vtensor<[256,1000],f32>, !torch.int -> !torch.vtensor<[256,1000],f32>
    %int-1 = torch.constant.int -1
    %none = torch.constant.none
    %1 = torch.aten.log_softmax.int %0, %int-1, %none : !torch.vtensor<[256,1000],f32>, !torch.int, !torch.none -> !torch.vtensor<[256,1000],f32>
    %int2_0 = torch.constant.int 2
    %2 = torch.aten.div.Scalar %arg0, %int2_0 : !torch.vtensor<[256,1000],f32>, !torch.int -> !torch.vtensor<[256,1000],f32>
    %int-1_1 = torch.constant.int -1
    %none_2 = torch.constant.none
    %3 = torch.aten.log_softmax.int %2, %int-1_1, %none_2 : !torch.vtensor<[256,1000],f32>, !torch.int, !torch.none -> !torch.vtensor<[256,1000],f32>
    %4 = torch.aten.exp %1 : !torch.vtensor<[256,1000],f32> -> !torch.vtensor<[256,1000],f32>
    %int1 = torch.constant.int 1
    %5 = torch.aten.sub.Tensor %1, %3, %int1 : !torch.vtensor<[256,1000],f32>, !torch.vtensor<[256,1000],f32>, !torch.int -> !torch.vtensor<[256,1000],f32>
    %6 = torch.aten.mul.Tensor %4, %5 : !torch.vtensor<[256,1000],f32>, !torch.vtensor<[256,1000],f32> -> !torch.vtensor<[256,1000],f32>
    %int-1_3 = torch.constant.int -1
    %7 = torch.prim.ListConstruct %int-1_3 : (!torch.int) -> !torch.list<int>
    %false = torch.constant.bool false
    %none_4 = torch.constant.none
    %8 = torch.aten.sum.dim_IntList %6, %7, %false, %none_4 : !torch.vtensor<[256,1000],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[256],f32>
    return %8 : !torch.vtensor<[256],f32>
  }
}
