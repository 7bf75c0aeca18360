module @jit_nearest_distance attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<512x48xf32>, %arg1: tensor<300x48xf32>) -> (tensor<512xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0, 2] : (tensor<512x48xf32>) -> tensor<512x1x48xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<300x48xf32>) -> tensor<1x300x48xf32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [0, 1, 2] : (tensor<512x1x48xf32>) -> tensor<512x300x48xf32>
    %3 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x300x48xf32>) -> tensor<512x300x48xf32>
    %4 = stablehlo.subtract %2, %3 : tensor<512x300x48xf32>
    %5 = call @norm(%4) : (tensor<512x300x48xf32>) -> tensor<512x300xf32>
    %cst = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %6 = stablehlo.reduce(%5 init: %cst) applies stablehlo.minimum across dimensions = [1] : (tensor<512x300xf32>, tensor<f32>) -> tensor<512xf32>
    return %6 : tensor<512xf32>
  }
  func.func private @norm(%arg0: tensor<512x300x48xf32>) -> tensor<512x300xf32> {
    %0 = stablehlo.multiply %arg0, %arg0 : tensor<512x300x48xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<512x300x48xf32>, tensor<f32>) -> tensor<512x300xf32>
    %2 = stablehlo.sqrt %1 : tensor<512x300xf32>
    return %2 : tensor<512x300xf32>
  }
}
