module @module {
  func.func @main(%arg0: !torch.vtensor<[256,1000],f32>, %arg1: !torch.vtensor<[256],si32>) -> !torch.vtensor<[256],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int1000 = torch.constant.int 1000
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %cpu = torch.constant.device "cpu"
    %false = torch.constant.bool false
    %0 = torch.aten.arange %int1000, %none, %none_0, %cpu, %false : !torch.int, !torch.none, !torch.none, !torch.Device, !torch.bool -> !torch.vtensor<[1000],si64>
    %int1 = torch.constant.int 1
    %1 = torch.aten.unsqueeze %arg1, %int1 : !torch.vtensor<[256],si32>, !torch.int -> !torch.vtensor<[256,1],si32>
    %2 = torch.aten.eq.Tensor %0, %1 : !torch.vtensor<[1000],si64>, !torch.vtensor<[256,1],si32> -> !torch.vtensor<[256,1000],i1>
    %int-1 = torch.constant.int -1
    %none_1 = torch.constant.none
    %3 = torch.aten.log_softmax.int %arg0, %int-1, %none_1 : !torch.vtensor<[256,1000],f32>, !torch.int, !torch.none -> !torch.vtensor<[256,1000],f32>
    %4 = torch.aten.mul.Tensor %3, %2 : !torch.vtensor<[256,1000],f32>, !torch.vtensor<[256,1000],i1> -> !torch.vtensor<[256,1000],f32>
    %int-1_2 = torch.constant.int -1
    %5 = torch.prim.ListConstruct %int-1_2 : (!torch.int) -> !torch.list<int>
    %false_3 = torch.constant.bool false
    %none_4 = torch.constant.none
    %6 = torch.aten.sum.dim_IntList %4, %5, %false_3, %none_4 : !torch.vtensor<[256,1000],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[256],f32>
    %7 = torch.aten.neg %6 : !torch.vtensor<[256],f32> -> !torch.vtensor<[256],f32>
    return %7 : !torch.vtensor<[256],f32>
  }
}
