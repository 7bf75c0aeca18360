module @module {
  func.func @main(%arg0: !torch.vtensor<[8,384],f32>, %arg1: !torch.vtensor<[384],f32>, %arg2: !torch.vtensor<[384],f32>, %arg3: !torch.vtensor<[512,384],f32>, %arg4: !torch.vtensor<[512],f32>) -> !torch.vtensor<[8,512],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int384 = torch.constant.int 384
    %0 = torch.prim.ListConstruct %int384 : (!torch.int) -> !torch.list<int>
    %float1.000000e-05 = torch.constant.float 1.000000e-05
    %false = torch.constant.bool false
    %1 = torch.aten.layer_norm %arg0, %0, %arg1, %arg2, %float1.000000e-05, %false : !torch.vtensor<[8,384],f32>, !torch.list<int>, !torch.vtensor<[384],f32>, !torch.vtensor<[384],f32>, !torch.float, !torch.bool -> !torch.vtensor<[8,384],f32>
    %2 = torch.aten.linear %1, %arg3, %arg4 : !torch.vtensor<[8,384],f32>, !torch.vtensor<[512,384],f32>, !torch.vtensor<[512],f32> -> !torch.vtensor<[8,512],f32>
    %str = torch.constant.str "none"
    %3 = torch.aten.gelu %2, %str : !torch.vtensor<[8,512],f32>, !torch.str -> !torch.vtensor<[8,512],f32>
    return %3 : !torch.vtensor<[8,512],f32>
  }
}
