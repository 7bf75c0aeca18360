module @jit_column_entropy attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<500x512xf32>) -> (tensor<512xf32> {jax.result_info = "result"}) {
    %0 = call @log_softmax(%arg0) : (tensor<500x512xf32>) -> tensor<500x512xf32>
    %1 = stablehlo.exponential %0 : tensor<500x512xf32>
    %2 = stablehlo.multiply %1, %0 : tensor<500x512xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%2 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<500x512xf32>, tensor<f32>) -> tensor<512xf32>
    %4 = stablehlo.negate %3 : tensor<512xf32>
    return %4 : tensor<512xf32>
  }
  func.func private @log_softmax(%arg0: tensor<500x512xf32>) -> tensor<500x512xf32> {
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [0] : (tensor<500x512xf32>, tensor<f32>) -> tensor<512xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<512xf32>
    %2 = stablehlo.maximum %1, %0 : tensor<512xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [1] : (tensor<512xf32>) -> tensor<1x512xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<1x512xf32>) -> tensor<500x512xf32>
    %5 = stablehlo.subtract %arg0, %4 : tensor<500x512xf32>
    %6 = stablehlo.exponential %5 : tensor<500x512xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_1) applies stablehlo.add across dimensions = [0] : (tensor<500x512xf32>, tensor<f32>) -> tensor<512xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [1] : (tensor<512xf32>) -> tensor<1x512xf32>
    %9 = stablehlo.log %8 : tensor<1x512xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<1x512xf32>) -> tensor<500x512xf32>
    %11 = stablehlo.subtract %5, %10 : tensor<500x512xf32>
    return %11 : tensor<500x512xf32>
  }
}
