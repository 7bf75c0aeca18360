module @module {
  func.func @main(%arg0: !torch.vtensor<[1,4,256,32],f32>, %arg1: !torch.vtensor<[1,4,256,32],f32>, %arg2: !torch.vtensor<[1,4,256,32],f32>) -> !torch.vtensor<[1,4,256,32],f32> attributes {torch.assume_strict_symbolic_shapes} {
    %int256 = torch.constant.int 256
    %none = torch.constant.none
    %none_0 = torch.constant.none
    %cpu = torch.constant.device "cpu"
    %false = torch.constant.bool false
    %0 = torch.aten.arange %int256, %none, %none_0, %cpu, %false : !torch.int, !torch.none, !torch.none, !torch.Device, !torch.bool -> !torch.vtensor<[256],si64>
    %int1 = torch.constant.int 1
    %1 = torch.aten.unsqueeze %0, %int1 : !torch.vtensor<[256],si64>, !torch.int -> !torch.vtensor<[256,1],si64>
    %int0 = torch.constant.int 0
    %2 = torch.aten.unsqueeze %0, %int0 : !torch.vtensor<[256],si64>, !torch.int -> !torch.vtensor<[1,256],si64>
    %int1_1 = torch.constant.int 1
    %3 = torch.aten.sub.Tensor %1, %2, %int1_1 : !torch.vtensor<[256,1],si64>, !torch.vtensor<[1,256],si64>, !torch.int -> !torch.vtensor<[256,256],si64>
    %int-1 = torch.constant.int -1
    %int-2 = torch.constant.int -2
    %4 = torch.aten.transpose.int %arg1, %int-1, %int-2 : !torch.vtensor<[1,4,256,32],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,4,32,256],f32>
    %5 = torch.aten.matmul %arg0, %4 : !torch.vtensor<[1,4,256,32],f32>, !torch.vtensor<[1,4,32,256],f32> -> !torch.vtensor<[1,4,256,256],f32>
    %float1.767770e-01 = torch.constant.float 0.17677669529663689
    %6 = torch.aten.mul.Scalar %5, %float1.767770e-01 : !torch.vtensor<[1,4,256,256],f32>, !torch.float -> !torch.vtensor<[1,4,256,256],f32>
    %int0_2 = torch.constant.int 0
    %7 = torch.aten.lt.Scalar %3, %int0_2 : !torch.vtensor<[256,256],si64>, !torch.int -> !torch.vtensor<[256,256],i1>
    %int48 = torch.constant.int 48
    %8 = torch.aten.ge.Scalar %3, %int48 : !torch.vtensor<[256,256],si64>, !torch.int -> !torch.vtensor<[256,256],i1>
    %9 = torch.aten.__or__.Tensor %7, %8 : !torch.vtensor<[256,256],i1>, !torch.vtensor<[256,256],i1> -> !torch.vtensor<[256,256],i1>
    %float-Inf = torch.constant.float 0xFFF0000000000000
    %10 = torch.aten.masked_fill.Scalar %6, %9, %float-Inf : !torch.vtensor<[1,4,256,256],f32>, !torch.vtensor<[256,256],i1>, !torch.float -> !torch.vtensor<[1,4,256,256],f32>
    %int-1_3 = torch.constant.int -1
    %none_4 = torch.constant.none
    %11 = torch.aten.softmax.int %10, %int-1_3, %none_4 : !torch.vtensor<[1,4,256,256],f32>, !torch.int, !torch.none -> !torch.vtensor<[1,4,256,256],f32>
    %12 = torch.aten.matmul %11, %arg2 : !torch.vtensor<[1,4,256,256],f32>, !torch.vtensor<[1,4,256,32],f32> -> !torch.vtensor<[1,4,256,32],f32>
    return %12 : !torch.vtensor<[1,4,256,32],f32>
  }
}
