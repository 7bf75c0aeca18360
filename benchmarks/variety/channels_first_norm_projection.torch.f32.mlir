module @module {
  func.func @main(%arg0: !torch.vtensor<[2,96,14,14],f32>, %arg1: !torch.vtensor<[96],f32>, %arg2: !torch.vtensor<[64,96],f32>) -> !torch.vtensor<[2,64,14,14],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int1 = torch.constant.int 1
    %0 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
    %true = torch.constant.bool true
    %none = torch.constant.none
    %1 = torch.aten.mean.dim %arg0, %0, %true, %none : !torch.vtensor<[2,96,14,14],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[2,1,14,14],f32>
    %int1_0 = torch.constant.int 1
    %2 = torch.aten.sub.Tensor %arg0, %1, %int1_0 : !torch.vtensor<[2,96,14,14],f32>, !torch.vtensor<[2,1,14,14],f32>, !torch.int -> !torch.vtensor<[2,96,14,14],f32>
    %int2 = torch.constant.int 2
    %3 = torch.aten.pow.Tensor_Scalar %2, %int2 : !torch.vtensor<[2,96,14,14],f32>, !torch.int -> !torch.vtensor<[2,96,14,14],f32>
    %int1_1 = torch.constant.int 1
    %4 = torch.prim.ListConstruct %int1_1 : (!torch.int) -> !torch.list<int>
    %true_2 = torch.constant.bool true
    %none_3 = torch.constant.none
    %5 = torch.aten.mean.dim %3, %4, %true_2, %none_3 : !torch.vtensor<[2,96,14,14],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[2,1,14,14],f32>
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %int1_4 = torch.constant.int 1
    %6 = torch.aten.add.Scalar %5, %float9.999990e-07, %int1_4 : !torch.vtensor<[2,1,14,14],f32>, !torch.float, !torch.int -> !torch.vtensor<[2,1,14,14],f32>
    %7 = torch.aten.sqrt %6 : !torch.vtensor<[2,1,14,14],f32> -> !torch.vtensor<[2,1,14,14],f32>
    %8 = torch.aten.div.Tensor %2, %7 : !torch.vtensor<[2,96,14,14],f32>, !torch.vtensor<[2,1,14,14],f32> -> !torch.vtensor<[2,96,14,14],f32>
    %int1_5 = torch.constant.int 1
    %9 = torch.aten.unsqueeze %arg1, %int1_5 : !torch.vtensor<[96],f32>, !torch.int -> !torch.vtensor<[96,1],f32>
    %int2_6 = torch.constant.int 2
    %10 = torch.aten.unsqueeze %9, %int2_6 : !torch.vtensor<[96,1],f32>, !torch.int -> !torch.vtensor<[96,1,1],f32>
    %11 = torch.aten.mul.Tensor %8, %10 : !torch.vtensor<[2,96,14,14],f32>, !torch.vtensor<[96,1,1],f32> -> !torch.vtensor<[2,96,14,14],f32>
    %str = torch.constant.str "bchw,oc->bohw"
    %12 = torch.prim.ListConstruct %11, %arg2 : (!torch.vtensor<[2,96,14,14],f32>, !torch.vtensor<[64,96],f32>) -> !torch.list<vtensor>
    %none_7 = torch.constant.none
    %13 = torch.aten.einsum %str, %12, %none_7 : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[2,64,14,14],f32>
    %14 = torch.aten.mish %13 : !torch.vtensor<[2,64,14,14],f32> -> !torch.vtensor<[2,64,14,14],f32>
    return %14 : !torch.vtensor<[2,64,14,14],f32>
  }
}
