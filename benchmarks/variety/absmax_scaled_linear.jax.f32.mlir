module @jit_absmax_scaled_linear attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x512xf32>, %arg1: tensor<512x384xf32>) -> (tensor<8x384xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.abs %arg0 : tensor<8x512xf32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<8x512xf32>, tensor<f32>) -> tensor<8xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<8xf32>) -> tensor<8x1xf32>
    %cst_0 = stablehlo.constant dense<4.480000e+02> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<8x1xf32>
    %4 = stablehlo.divide %2, %3 : tensor<8x1xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<8x1xf32>) -> tensor<8x512xf32>
    %6 = stablehlo.divide %arg0, %5 : tensor<8x512xf32>
    %7 = stablehlo.dot_general %6, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<8x512xf32>, tensor<512x384xf32>) -> tensor<8x384xf32>
    %8 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<8x1xf32>) -> tensor<8x384xf32>
    %9 = stablehlo.multiply %7, %8 : tensor<8x384xf32>
    %10 = call @relu(%9) : (tensor<8x384xf32>) -> tensor<8x384xf32>
    %11 = chlo.square %10 : tensor<8x384xf32> -> tensor<8x384xf32>
    return %11 : tensor<8x384xf32>
  }
  func.func private @relu(%arg0: tensor<8x384xf32>) -> tensor<8x384xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<8x384xf32>
    %1 = stablehlo.maximum %arg0, %0 : tensor<8x384xf32>
    return %1 : tensor<8x384xf32>
  }
}
