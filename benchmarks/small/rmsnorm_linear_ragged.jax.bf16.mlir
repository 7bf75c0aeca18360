module @jit_rmsnorm_linear attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<7x1000xbf16>, %arg1: tensor<1000xbf16>, %arg2: tensor<1000x333xbf16>) -> (tensor<7x333xbf16> {jax.result_info = "result"}) {
    %0 = chlo.square %arg0 : tensor<7x1000xbf16> -> tensor<7x1000xbf16>
    %1 = stablehlo.convert %0 : (tensor<7x1000xbf16>) -> tensor<7x1000xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<7x1000xf32>, tensor<f32>) -> tensor<7xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+03> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<7x1xf32>
    %5 = stablehlo.divide %3, %4 : tensor<7x1xf32>
    %6 = stablehlo.convert %5 : (tensor<7x1xf32>) -> tensor<7x1xbf16>
    %cst_1 = stablehlo.constant dense<9.983770e-07> : tensor<bf16>
    %7 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<bf16>) -> tensor<7x1xbf16>
    %8 = stablehlo.add %6, %7 : tensor<7x1xbf16>
    %9 = stablehlo.rsqrt %8 : tensor<7x1xbf16>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<7x1xbf16>) -> tensor<7x1000xbf16>
    %11 = stablehlo.multiply %arg0, %10 : tensor<7x1000xbf16>
    %12 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<1000xbf16>) -> tensor<1x1000xbf16>
    %13 = stablehlo.broadcast_in_dim %12, dims = [0, 1] : (tensor<1x1000xbf16>) -> tensor<7x1000xbf16>
    %14 = stablehlo.multiply %11, %13 : tensor<7x1000xbf16>
    %15 = stablehlo.dot_general %14, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x1000xbf16>, tensor<1000x333xbf16>) -> tensor<7x333xbf16>
    return %15 : tensor<7x333xbf16>
  }
}
