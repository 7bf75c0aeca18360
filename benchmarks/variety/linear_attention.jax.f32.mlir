module @jit_linear_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x512x32xf32>, %arg1: tensor<4x512x32xf32>, %arg2: tensor<4x512x32xf32>) -> (tensor<4x512x32xf32> {jax.result_info = "result"}) {
    %0 = call @elu(%arg0) : (tensor<4x512x32xf32>) -> tensor<4x512x32xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %2 = stablehlo.add %0, %1 : tensor<4x512x32xf32>
    %3 = call @elu(%arg1) : (tensor<4x512x32xf32>) -> tensor<4x512x32xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %5 = stablehlo.add %3, %4 : tensor<4x512x32xf32>
    %6 = stablehlo.dot_general %arg2, %5, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x512x32xf32>, tensor<4x512x32xf32>) -> tensor<4x32x32xf32>
    %7 = stablehlo.dot_general %2, %6, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<4x512x32xf32>, tensor<4x32x32xf32>) -> tensor<4x512x32xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%5 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<4x512x32xf32>, tensor<f32>) -> tensor<4x32xf32>
    %9 = stablehlo.dot_general %2, %8, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x512x32xf32>, tensor<4x32xf32>) -> tensor<4x512xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<4x512xf32>) -> tensor<4x512x1xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1, 2] : (tensor<4x512x1xf32>) -> tensor<4x512x32xf32>
    %12 = stablehlo.divide %7, %11 : tensor<4x512x32xf32>
    return %12 : tensor<4x512x32xf32>
  }
  func.func private @elu(%arg0: tensor<4x512x32xf32>) -> tensor<4x512x32xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %1 = stablehlo.compare GT, %arg0, %0, FLOAT : (tensor<4x512x32xf32>, tensor<4x512x32xf32>) -> tensor<4x512x32xi1>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %3 = stablehlo.compare GT, %arg0, %2, FLOAT : (tensor<4x512x32xf32>, tensor<4x512x32xf32>) -> tensor<4x512x32xi1>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %4 = call @_where(%3, %cst_1, %arg0) : (tensor<4x512x32xi1>, tensor<f32>, tensor<4x512x32xf32>) -> tensor<4x512x32xf32>
    %5 = stablehlo.exponential_minus_one %4 : tensor<4x512x32xf32>
    %cst_2 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %7 = stablehlo.multiply %6, %5 : tensor<4x512x32xf32>
    %8 = call @_where_0(%1, %arg0, %7) : (tensor<4x512x32xi1>, tensor<4x512x32xf32>, tensor<4x512x32xf32>) -> tensor<4x512x32xf32>
    return %8 : tensor<4x512x32xf32>
  }
  func.func private @_where(%arg0: tensor<4x512x32xi1>, %arg1: tensor<f32>, %arg2: tensor<4x512x32xf32>) -> tensor<4x512x32xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<4x512x32xf32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<4x512x32xi1>, tensor<4x512x32xf32>
    return %2 : tensor<4x512x32xf32>
  }
  func.func private @_where_0(%arg0: tensor<4x512x32xi1>, %arg1: tensor<4x512x32xf32>, %arg2: tensor<4x512x32xf32>) -> tensor<4x512x32xf32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<4x512x32xi1>, tensor<4x512x32xf32>
    return %0 : tensor<4x512x32xf32>
  }
}
