module @jit_gqa_decode attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x1x6x40xbf16>, %arg1: tensor<1x203x2x40xbf16>, %arg2: tensor<1x203x2x40xbf16>) -> (tensor<1x1x6x40xbf16> {jax.result_info = "result"}) {
    %0 = stablehlo.reshape %arg0 : (tensor<1x1x6x40xbf16>) -> tensor<1x1x2x3x40xbf16>
    %1 = stablehlo.dot_general %arg1, %0, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xbf16>, tensor<1x1x2x3x40xbf16>) -> tensor<1x2x203x1x3xbf16>
    %2 = stablehlo.transpose %1, dims = [0, 1, 4, 3, 2] : (tensor<1x2x203x1x3xbf16>) -> tensor<1x2x3x1x203xbf16>
    %cst = stablehlo.constant dense<1.582030e-01> : tensor<bf16>
    %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<1x2x3x1x203xbf16>
    %4 = stablehlo.multiply %2, %3 : tensor<1x2x3x1x203xbf16>
    %cst_0 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %5 = stablehlo.reduce(%4 init: %cst_0) applies stablehlo.maximum across dimensions = [4] : (tensor<1x2x3x1x203xbf16>, tensor<bf16>) -> tensor<1x2x3x1xbf16>
    %cst_1 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<bf16>) -> tensor<1x2x3x1xbf16>
    %7 = stablehlo.maximum %6, %5 : tensor<1x2x3x1xbf16>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xbf16>) -> tensor<1x2x3x1x1xbf16>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xbf16>) -> tensor<1x2x3x1x203xbf16>
    %10 = stablehlo.subtract %4, %9 : tensor<1x2x3x1x203xbf16>
    %11 = stablehlo.exponential %10 : tensor<1x2x3x1x203xbf16>
    %12 = stablehlo.convert %11 : (tensor<1x2x3x1x203xbf16>) -> tensor<1x2x3x1x203xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %13 = stablehlo.reduce(%12 init: %cst_2) applies stablehlo.add across dimensions = [4] : (tensor<1x2x3x1x203xf32>, tensor<f32>) -> tensor<1x2x3x1xf32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xf32>) -> tensor<1x2x3x1x1xf32>
    %15 = stablehlo.convert %14 : (tensor<1x2x3x1x1xf32>) -> tensor<1x2x3x1x1xbf16>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xbf16>) -> tensor<1x2x3x1x203xbf16>
    %17 = stablehlo.divide %11, %16 : tensor<1x2x3x1x203xbf16>
    %18 = stablehlo.dot_general %arg2, %17, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xbf16>, tensor<1x2x3x1x203xbf16>) -> tensor<1x2x40x3x1xbf16>
    %19 = stablehlo.transpose %18, dims = [0, 4, 1, 3, 2] : (tensor<1x2x40x3x1xbf16>) -> tensor<1x1x2x3x40xbf16>
    %20 = stablehlo.reshape %19 : (tensor<1x1x2x3x40xbf16>) -> tensor<1x1x6x40xbf16>
    return %20 : tensor<1x1x6x40xbf16>
  }
}
