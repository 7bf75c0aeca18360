module @module {
  func.func @main(%arg0: !torch.vtensor<[32,128,56,56],bf16>, %arg1: !torch.vtensor<[128,128,3,3],bf16>, %arg2: !torch.vtensor<[128],bf16>) -> !torch.vtensor<[32,128,56,56],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %int1 = torch.constant.int 1
    %int1_0 = torch.constant.int 1
    %0 = torch.prim.ListConstruct %int1, %int1_0 : (!torch.int, !torch.int) -> !torch.list<int>
    %int1_1 = torch.constant.int 1
    %int1_2 = torch.constant.int 1
    %1 = torch.prim.ListConstruct %int1_1, %int1_2 : (!torch.int, !torch.int) -> !torch.list<int>
    %int1_3 = torch.constant.int 1
    %int1_4 = torch.constant.int 1
    %2 = torch.prim.ListConstruct %int1_3, %int1_4 : (!torch.int, !torch.int) -> !torch.list<int>
    %int1_5 = torch.constant.int 1
    %3 = torch.aten.conv2d %arg0, %arg1, %arg2, %0, %1, %2, %int1_5 : !torch.vtensor<[32,128,56,56],bf16>, !torch.vtensor<[128,128,3,3],bf16>, !torch.vtensor<[128],bf16>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[32,128,56,56],bf16>
    %4 = torch.aten.relu %3 : !torch.vtensor<[32,128,56,56],bf16> -> !torch.vtensor<[32,128,56,56],bf16>
    return %4 : !torch.vtensor<[32,128,56,56],bf16>
  }
}
