module @jit_attention_with_sinks attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x128x32xf32>, %arg1: tensor<4x128x32xf32>, %arg2: tensor<4x128x32xf32>, %arg3: tensor<4xf32>) -> (tensor<4x128x32xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, DEFAULT] : (tensor<4x128x32xf32>, tensor<4x128x32xf32>) -> tensor<4x128x128xf32>
    %cst = stablehlo.constant dense<0.176776692> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x128x128xf32>
    %2 = stablehlo.multiply %0, %1 : tensor<4x128x128xf32>
    %3 = stablehlo.iota dim = 0 : tensor<128x128xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<128x128xi32>
    %5 = stablehlo.add %3, %4 : tensor<128x128xi32>
    %6 = stablehlo.iota dim = 1 : tensor<128x128xi32>
    %7 = stablehlo.compare GE, %5, %6, SIGNED : (tensor<128x128xi32>, tensor<128x128xi32>) -> tensor<128x128xi1>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %8 = call @_where(%7, %2, %cst_0) : (tensor<128x128xi1>, tensor<4x128x128xf32>, tensor<f32>) -> tensor<4x128x128xf32>
    %9 = stablehlo.broadcast_in_dim %arg3, dims = [0] : (tensor<4xf32>) -> tensor<4x1x1xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1, 2] : (tensor<4x1x1xf32>) -> tensor<4x128x1xf32>
    %11 = stablehlo.concatenate %8, %10, dim = 2 : (tensor<4x128x128xf32>, tensor<4x128x1xf32>) -> tensor<4x128x129xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %12 = stablehlo.reduce(%11 init: %cst_1) applies stablehlo.maximum across dimensions = [2] : (tensor<4x128x129xf32>, tensor<f32>) -> tensor<4x128xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %13 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<4x128xf32>
    %14 = stablehlo.maximum %13, %12 : tensor<4x128xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0, 1] : (tensor<4x128xf32>) -> tensor<4x128x1xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1, 2] : (tensor<4x128x1xf32>) -> tensor<4x128x129xf32>
    %17 = stablehlo.subtract %11, %16 : tensor<4x128x129xf32>
    %18 = stablehlo.exponential %17 : tensor<4x128x129xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %19 = stablehlo.reduce(%18 init: %cst_3) applies stablehlo.add across dimensions = [2] : (tensor<4x128x129xf32>, tensor<f32>) -> tensor<4x128xf32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1] : (tensor<4x128xf32>) -> tensor<4x128x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1, 2] : (tensor<4x128x1xf32>) -> tensor<4x128x129xf32>
    %22 = stablehlo.divide %18, %21 : tensor<4x128x129xf32>
    %23 = stablehlo.slice %22 [0:4, 0:128, 0:128] : (tensor<4x128x129xf32>) -> tensor<4x128x128xf32>
    %24 = stablehlo.dot_general %23, %arg2, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x128x128xf32>, tensor<4x128x32xf32>) -> tensor<4x128x32xf32>
    return %24 : tensor<4x128x32xf32>
  }
  func.func private @_where(%arg0: tensor<128x128xi1>, %arg1: tensor<4x128x128xf32>, %arg2: tensor<f32>) -> tensor<4x128x128xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<128x128xi1>) -> tensor<4x128x128xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<4x128x128xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<4x128x128xi1>, tensor<4x128x128xf32>
    return %3 : tensor<4x128x128xf32>
  }
}
