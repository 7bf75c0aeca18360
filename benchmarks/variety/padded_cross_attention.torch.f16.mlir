module @module {
  func.func @main(%arg0: !torch.vtensor<[2,100,128],f16>, %arg1: !torch.vtensor<[2,77,256],f16>, %arg2: !torch.vtensor<[2,1,1,77],f16>) -> !torch.vtensor<[2,100,128],f16> attributes {torch.assume_strict_symbolic_shapes} {
    %int-1 = torch.constant.int -1
    %int2 = torch.constant.int 2
    %int4 = torch.constant.int 4
    %int-1_0 = torch.constant.int -1
    %0 = torch.prim.ListConstruct %int2, %int4, %int-1_0 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %1 = torch.aten.unflatten.int %arg1, %int-1, %0 : !torch.vtensor<[2,77,256],f16>, !torch.int, !torch.list<int> -> !torch.vtensor<[2,77,2,4,32],f16>
    %int2_1 = torch.constant.int 2
    %int0 = torch.constant.int 0
    %int3 = torch.constant.int 3
    %int1 = torch.constant.int 1
    %int4_2 = torch.constant.int 4
    %2 = torch.prim.ListConstruct %int2_1, %int0, %int3, %int1, %int4_2 : (!torch.int, !torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %3 = torch.aten.permute %1, %2 : !torch.vtensor<[2,77,2,4,32],f16>, !torch.list<int> -> !torch.vtensor<[2,2,4,77,32],f16>
    %int0_3 = torch.constant.int 0
    %4 = torch.aten.unbind.int %3, %int0_3 : !torch.vtensor<[2,2,4,77,32],f16>, !torch.int -> !torch.list<vtensor>
    %5:2 = torch.prim.ListUnpack %4 : !torch.list<vtensor> -> !torch.vtensor<[2,4,77,32],f16>, !torch.vtensor<[2,4,77,32],f16>
    %int-1_4 = torch.constant.int -1
    %int4_5 = torch.constant.int 4
    %int-1_6 = torch.constant.int -1
    %6 = torch.prim.ListConstruct %int4_5, %int-1_6 : (!torch.int, !torch.int) -> !torch.list<int>
    %7 = torch.aten.unflatten.int %arg0, %int-1_4, %6 : !torch.vtensor<[2,100,128],f16>, !torch.int, !torch.list<int> -> !torch.vtensor<[2,100,4,32],f16>
    %int1_7 = torch.constant.int 1
    %int2_8 = torch.constant.int 2
    %8 = torch.aten.transpose.int %7, %int1_7, %int2_8 : !torch.vtensor<[2,100,4,32],f16>, !torch.int, !torch.int -> !torch.vtensor<[2,4,100,32],f16>
    %float0.000000e00 = torch.constant.float 0.000000e+00
    %false = torch.constant.bool false
    %none = torch.constant.none
    %false_9 = torch.constant.bool false
    %9 = torch.aten.scaled_dot_product_attention %8, %5#0, %5#1, %arg2, %float0.000000e00, %false, %none, %false_9 : !torch.vtensor<[2,4,100,32],f16>, !torch.vtensor<[2,4,77,32],f16>, !torch.vtensor<[2,4,77,32],f16>, !torch.vtensor<[2,1,1,77],f16>, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,4,100,32],f16>
    %int1_10 = torch.constant.int 1
    %int2_11 = torch.constant.int 2
    %10 = torch.aten.transpose.int %9, %int1_10, %int2_11 : !torch.vtensor<[2,4,100,32],f16>, !torch.int, !torch.int -> !torch.vtensor<[2,100,4,32],f16>
    %int2_12 = torch.constant.int 2
    %int-1_13 = torch.constant.int -1
    %11 = torch.aten.flatten.using_ints %10, %int2_12, %int-1_13 : !torch.vtensor<[2,100,4,32],f16>, !torch.int, !torch.int -> !torch.vtensor<[2,100,128],f16>
    return %11 : !torch.vtensor<[2,100,128],f16>
  }
}
