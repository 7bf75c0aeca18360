module @module {
  func.func @main(%arg0: !torch.vtensor<[4,128,32],f32>, %arg1: !torch.vtensor<[4,128,32],f32>, %arg2: !torch.vtensor<[4,128,32],f32>, %arg3: !torch.vtensor<[4,128,32],f32>, %arg4: !torch.vtensor<[4,128,64],f32>) -> !torch.vtensor<[4,128,64],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %0 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[4,128,32],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,32,128],f32>
    %1 = torch.aten.matmul %arg0, %0 : !torch.vtensor<[4,128,32],f32>, !torch.vtensor<[4,32,128],f32> -> !torch.vtensor<[4,128,128],f32>
    %int8 = torch.constant.int 8
    %2 = torch.aten.div.Scalar %1, %int8 : !torch.vtensor<[4,128,128],f32>, !torch.int -> !torch.vtensor<[4,128,128],f32>
    %int-1_0 = torch.constant.int -1
    %none = torch.constant.none
    %3 = torch.aten.softmax.int %2, %int-1_0, %none : !torch.vtensor<[4,128,128],f32>, !torch.int, !torch.none -> !torch.vtensor<[4,128,128],f32>
    %int-1_1 = torch.constant.int -1
    %int-2_2 = torch.constant.int -2
    %4 = torch.aten.transpose.int %arg3, %int-1_1, %int-2_2 : !torch.vtensor<[4,128,32],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,32,128],f32>
    %5 = torch.aten.matmul %arg2, %4 : !torch.vtensor<[4,128,32],f32>, !torch.vtensor<[4,32,128],f32> -> !torch.vtensor<[4,128,128],f32>
    %int8_3 = torch.constant.int 8
    %6 = torch.aten.div.Scalar %5, %int8_3 : !torch.vtensor<[4,128,128],f32>, !torch.int -> !torch.vtensor<[4,128,128],f32>
    %int-1_4 = torch.constant.int -1
    %none_5 = torch.constant.none
    %7 = torch.aten.softmax.int %6, %int-1_4, %none_5 : !torch.vtensor<[4,128,128],f32>, !torch.int, !torch.none -> !torch.vtensor<[4,128,128],f32>
    %float8.000000e-01 = torch.constant.float 8.000000e-01
    %8 = torch.aten.mul.Scalar %7, %float8.000000e-01 : !torch.vtensor<[4,128,128],f32>, !torch.float -> !torch.vtensor<[4,128,128],f32>
    %int1 = torch.constant.int 1
    %9 = torch.aten.sub.Tensor %3, %8, %int1 : !torch.vtensor<[4,128,128],f32>, !torch.vtensor<[4,128,128],f32>, !torch.int -> !torch.vtensor<[4,128,128],f32>
    %10 = torch.aten.matmul %9, %arg4 : !torch.vtensor<[4,128,128],f32>, !torch.vtensor<[4,128,64],f32> -> !torch.vtensor<[4,128,64],f32>
    return %10 : !torch.vtensor<[4,128,64],f32>
  }
}
