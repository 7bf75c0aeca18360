module @module {
  func.func @main(%arg0: !torch.vtensor<[4,2048],bf16>, %arg1: !torch.vtensor<[4,8],si64>, %arg2: !torch.vtensor<[4,8],bf16>, %arg3: !torch.vtensor<[64,768,2048],bf16>, %arg4: !torch.vtensor<[64,768,2048],bf16>, %arg5: !torch.vtensor<[64,2048,768],bf16>) -> !torch.vtensor<[4,2048],bf16> attributes {torch.assume_strict_symbolic_shapes} {
    %0 = torch.prim.ListConstruct %arg1 : (!torch.vtensor<[4,8],si64>) -> !torch.list<optional<vtensor>>
    %1 = torch.aten.index.Tensor %arg3, %0 : !torch.vtensor<[64,768,2048],bf16>, !torch.list<optional<vtensor>> -> !torch.vtensor<[4,8,768,2048],bf16>
    %str = torch.constant.str "tk,tenk->ten"
    %2 = torch.prim.ListConstruct %arg0, %1 : (!torch.vtensor<[4,2048],bf16>, !torch.vtensor<[4,8,768,2048],bf16>) -> !torch.list<vtensor>
    %none = torch.constant.none
    %3 = torch.aten.einsum %str, %2, %none : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[4,8,768],bf16>
    %4 = torch.prim.ListConstruct %arg1 : (!torch.vtensor<[4,8],si64>) -> !torch.list<optional<vtensor>>
    %5 = torch.aten.index.Tensor %arg4, %4 : !torch.vtensor<[64,768,2048],bf16>, !torch.list<optional<vtensor>> -> !torch.vtensor<[4,8,768,2048],bf16>
    %str_0 = torch.constant.str "tk,tenk->ten"
    %6 = torch.prim.ListConstruct %arg0, %5 : (!torch.vtensor<[4,2048],bf16>, !torch.vtensor<[4,8,768,2048],bf16>) -> !torch.list<vtensor>
    %none_1 = torch.constant.none
    %7 = torch.aten.einsum %str_0, %6, %none_1 : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[4,8,768],bf16>
    %8 = torch.aten.silu %3 : !torch.vtensor<[4,8,768],bf16> -> !torch.vtensor<[4,8,768],bf16>
    %9 = torch.aten.mul.Tensor %8, %7 : !torch.vtensor<[4,8,768],bf16>, !torch.vtensor<[4,8,768],bf16> -> !torch.vtensor<[4,8,768],bf16>
    %10 = torch.prim.ListConstruct %arg1 : (!torch.vtensor<[4,8],si64>) -> !torch.list<optional<vtensor>>
    %11 = torch.aten.index.Tensor %arg5, %10 : !torch.vtensor<[64,2048,768],bf16>, !torch.list<optional<vtensor>> -> !torch.vtensor<[4,8,2048,768],bf16>
    %str_2 = torch.constant.str "ten,tekn->tek"
    %12 = torch.prim.ListConstruct %9, %11 : (!torch.vtensor<[4,8,768],bf16>, !torch.vtensor<[4,8,2048,768],bf16>) -> !torch.list<vtensor>
    %none_3 = torch.constant.none
    %13 = torch.aten.einsum %str_2, %12, %none_3 : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[4,8,2048],bf16>
    %int-1 = torch.constant.int -1
    %14 = torch.aten.unsqueeze %arg2, %int-1 : !torch.vtensor<[4,8],bf16>, !torch.int -> !torch.vtensor<[4,8,1],bf16>
    %15 = torch.aten.mul.Tensor %13, %14 : !torch.vtensor<[4,8,2048],bf16>, !torch.vtensor<[4,8,1],bf16> -> !torch.vtensor<[4,8,2048],bf16>
    %int1 = torch.constant.int 1
    %16 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
    %false = torch.constant.bool false
    %none_4 = torch.constant.none
    %17 = torch.aten.sum.dim_IntList %15, %16, %false, %none_4 : !torch.vtensor<[4,8,2048],bf16>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[4,2048],bf16>
    return %17 : !torch.vtensor<[4,2048],bf16>
  }
}
