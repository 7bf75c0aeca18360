module @module {
  func.func @main(%arg0: !torch.vtensor<[7,1000],f16>, %arg1: !torch.vtensor<[333,1000],f16>, %arg2: !torch.vtensor<[5,1000],f16>, %arg3: !torch.vtensor<[333,5],f16>) -> !torch.vtensor<[7,333],f16> attributes {torch.assume_strict_symbolic_shapes} {
    %none = torch.constant.none
    %0 = torch.aten.linear %arg0, %arg1, %none : !torch.vtensor<[7,1000],f16>, !torch.vtensor<[333,1000],f16>, !torch.none -> !torch.vtensor<[7,333],f16>
    %none_0 = torch.constant.none
    %1 = torch.aten.linear %arg0, %arg2, %none_0 : !torch.vtensor<[7,1000],f16>, !torch.vtensor<[5,1000],f16>, !torch.none -> !torch.vtensor<[7,5],f16>
    %none_1 = torch.constant.none
    %2 = torch.aten.linear %1, %arg3, %none_1 : !torch.vtensor<[7,5],f16>, !torch.vtensor<[333,5],f16>, !torch.none -> !torch.vtensor<[7,333],f16>
    %float2.000000e00 = torch.constant.float 2.000000e+00
    %3 = torch.aten.mul.Scalar %2, %float2.000000e00 : !torch.vtensor<[7,333],f16>, !torch.float -> !torch.vtensor<[7,333],f16>
    %int1 = torch.constant.int 1
    %4 = torch.aten.add.Tensor %0, %3, %int1 : !torch.vtensor<[7,333],f16>, !torch.vtensor<[7,333],f16>, !torch.int -> !torch.vtensor<[7,333],f16>
    return %4 : !torch.vtensor<[7,333],f16>
  }
}
