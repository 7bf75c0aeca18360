module @jit_latent_decode attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<16x128xf32>, %arg1: tensor<16x16xf32>, %arg2: tensor<600x144xf32>, %arg3: tensor<i32>) -> (tensor<16x128xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.slice %arg2 [0:600, 0:128] : (tensor<600x144xf32>) -> tensor<600x128xf32>
    %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<600x128xf32>) -> tensor<128x600xf32>
    %2 = stablehlo.dot_general %arg0, %1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x128xf32>, tensor<128x600xf32>) -> tensor<16x600xf32>
    %3 = stablehlo.slice %arg2 [0:600, 128:144] : (tensor<600x144xf32>) -> tensor<600x16xf32>
    %4 = stablehlo.transpose %3, dims = [1, 0] : (tensor<600x16xf32>) -> tensor<16x600xf32>
    %5 = stablehlo.dot_general %arg1, %4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x16xf32>, tensor<16x600xf32>) -> tensor<16x600xf32>
    %6 = stablehlo.add %2, %5 : tensor<16x600xf32>
    %cst = stablehlo.constant dense<1.200000e+01> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<16x600xf32>
    %8 = stablehlo.divide %6, %7 : tensor<16x600xf32>
    %9 = stablehlo.iota dim = 0 : tensor<600xi32>
    %10 = stablehlo.broadcast_in_dim %arg3, dims = [] : (tensor<i32>) -> tensor<600xi32>
    %11 = stablehlo.compare LE, %9, %10, SIGNED : (tensor<600xi32>, tensor<600xi32>) -> tensor<600xi1>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %12 = call @_where(%11, %8, %cst_0) : (tensor<600xi1>, tensor<16x600xf32>, tensor<f32>) -> tensor<16x600xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %13 = stablehlo.reduce(%12 init: %cst_1) applies stablehlo.maximum across dimensions = [1] : (tensor<16x600xf32>, tensor<f32>) -> tensor<16xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %15 = stablehlo.maximum %14, %13 : tensor<16xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0] : (tensor<16xf32>) -> tensor<16x1xf32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0, 1] : (tensor<16x1xf32>) -> tensor<16x600xf32>
    %18 = stablehlo.subtract %12, %17 : tensor<16x600xf32>
    %19 = stablehlo.exponential %18 : tensor<16x600xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %20 = stablehlo.reduce(%19 init: %cst_3) applies stablehlo.add across dimensions = [1] : (tensor<16x600xf32>, tensor<f32>) -> tensor<16xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0] : (tensor<16xf32>) -> tensor<16x1xf32>
    %22 = stablehlo.broadcast_in_dim %21, dims = [0, 1] : (tensor<16x1xf32>) -> tensor<16x600xf32>
    %23 = stablehlo.divide %19, %22 : tensor<16x600xf32>
    %24 = stablehlo.slice %arg2 [0:600, 0:128] : (tensor<600x144xf32>) -> tensor<600x128xf32>
    %25 = stablehlo.dot_general %23, %24, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x600xf32>, tensor<600x128xf32>) -> tensor<16x128xf32>
    return %25 : tensor<16x128xf32>
  }
  func.func private @_where(%arg0: tensor<600xi1>, %arg1: tensor<16x600xf32>, %arg2: tensor<f32>) -> tensor<16x600xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1] : (tensor<600xi1>) -> tensor<16x600xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<16x600xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<16x600xi1>, tensor<16x600xf32>
    return %3 : tensor<16x600xf32>
  }
}
