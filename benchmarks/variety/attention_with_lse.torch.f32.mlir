module @module {
  func.func @main(%arg0: !torch.vtensor<[4,160,32],f32>, %arg1: !torch.vtensor<[4,160,32],f32>, %arg2: !torch.vtensor<[4,160,32],f32>) -> (!torch.vtensor<[4,160,32],f32>, !torch.vtensor<[4,160],f32>) attributes {torch.assume_strict_symbolic_shapes} {
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %0 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[4,160,32],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,32,160],f32>
    %1 = torch.aten.matmul %arg0, %0 : !torch.vtensor<[4,160,32],f32>, !torch.vtensor<[4,32,160],f32> -> !torch.vtensor<[4,160,160],f32>
    %float1.767770e-01 = torch.constant.float 0.17677669529663689
    %2 = torch.aten.mul.Scalar %1, %float1.767770e-01 : !torch.vtensor<[4,160,160],f32>, !torch.float -> !torch.vtensor<[4,160,160],f32>
    %int-1_0 = torch.constant.int -1
    %3 = torch.prim.ListConstruct %int-1_0 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %4 = torch.aten.amax %2, %3, %true : !torch.vtensor<[4,160,160],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[4,160,1],f32>
    %int1 = torch.constant.int 1
    %5 = torch.aten.sub.Tensor %2, %4, %int1 : !torch.vtensor<[4,160,160],f32>, !torch.vtensor<[4,160,1],f32>, !torch.int -> !torch.vtensor<[4,160,160],f32>
    %6 = torch.aten.exp %5 : !torch.vtensor<[4,160,160],f32> -> !torch.vtensor<[4,160,160],f32>
    %int-1_1 = torch.constant.int -1
    %7 = torch.prim.ListConstruct %int-1_1 : (!torch.int) -> !torch.list<int>
    %true_2 = torch.constant.bool true
    %none = torch.constant.none
    %8 = torch.aten.sum.dim_IntList %6, %7, %true_2, %none : !torch.vtensor<[4,160,160],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[4,160,1],f32>
    %9 = torch.aten.div.Tensor %6, %8 : !torch.vtensor<[4,160,160],f32>, !torch.vtensor<[4,160,1],f32> -> !torch.vtensor<[4,160,160],f32>
    %10 = torch.aten.matmul %9, %arg2 : !torch.vtensor<[4,160,160],f32>, !torch.vtensor<[4,160,32],f32> -> !torch.vtensor<[4,160,32],f32>
    %11 = torch.aten.log %8 : !torch.vtensor<[4,160,1],f32> -> !torch.vtensor<[4,160,1],f32>
    %int1_3 = torch.constant.int 1
    %12 = torch.aten.add.Tensor %4, %11, %int1_3 : !torch.vtensor<[4,160,1],f32>, !torch.vtensor<[4,160,1],f32>, !torch.int -> !torch.vtensor<[4,160,1],f32>
    %int-1_4 = torch.constant.int -1
    %13 = torch.aten.squeeze.dim %12, %int-1_4 : !torch.vtensor<[4,160,1],f32>, !torch.int -> !torch.vtensor<[4,160],f32>
    return %10, %13 : !torch.vtensor<[4,160,32],f32>, !torch.vtensor<[4,160],f32>
  }
}
