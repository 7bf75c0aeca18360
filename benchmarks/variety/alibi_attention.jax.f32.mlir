module @jit_alibi_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x128x4x32xf32>, %arg1: tensor<2x128x4x32xf32>, %arg2: tensor<2x128x4x32xf32>, %arg3: tensor<4xf32>) -> (tensor<2x128x4x32xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.iota dim = 0 : tensor<128xi32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<128xi32>) -> tensor<128x1xi32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<128xi32>) -> tensor<1x128xi32>
    %3 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<128x1xi32>) -> tensor<128x128xi32>
    %4 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<1x128xi32>) -> tensor<128x128xi32>
    %5 = stablehlo.subtract %3, %4 : tensor<128x128xi32>
    %6 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [3], precision = [DEFAULT, DEFAULT] : (tensor<2x128x4x32xf32>, tensor<2x128x4x32xf32>) -> tensor<2x4x128x128xf32>
    %cst = stablehlo.constant dense<5.65685415> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4x128x128xf32>
    %8 = stablehlo.divide %6, %7 : tensor<2x4x128x128xf32>
    %9 = stablehlo.broadcast_in_dim %arg3, dims = [0] : (tensor<4xf32>) -> tensor<4x1x1xf32>
    %10 = stablehlo.convert %5 : (tensor<128x128xi32>) -> tensor<128x128xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [1, 2] : (tensor<128x128xf32>) -> tensor<1x128x128xf32>
    %12 = stablehlo.broadcast_in_dim %9, dims = [0, 1, 2] : (tensor<4x1x1xf32>) -> tensor<4x128x128xf32>
    %13 = stablehlo.broadcast_in_dim %11, dims = [0, 1, 2] : (tensor<1x128x128xf32>) -> tensor<4x128x128xf32>
    %14 = stablehlo.multiply %12, %13 : tensor<4x128x128xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [1, 2, 3] : (tensor<4x128x128xf32>) -> tensor<1x4x128x128xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1, 2, 3] : (tensor<1x4x128x128xf32>) -> tensor<2x4x128x128xf32>
    %17 = stablehlo.subtract %8, %16 : tensor<2x4x128x128xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %18 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<128x128xi32>
    %19 = stablehlo.compare GE, %5, %18, SIGNED : (tensor<128x128xi32>, tensor<128x128xi32>) -> tensor<128x128xi1>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %20 = call @_where(%19, %17, %cst_0) : (tensor<128x128xi1>, tensor<2x4x128x128xf32>, tensor<f32>) -> tensor<2x4x128x128xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %21 = stablehlo.reduce(%20 init: %cst_1) applies stablehlo.maximum across dimensions = [3] : (tensor<2x4x128x128xf32>, tensor<f32>) -> tensor<2x4x128xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %22 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2x4x128xf32>
    %23 = stablehlo.maximum %22, %21 : tensor<2x4x128xf32>
    %24 = stablehlo.broadcast_in_dim %23, dims = [0, 1, 2] : (tensor<2x4x128xf32>) -> tensor<2x4x128x1xf32>
    %25 = stablehlo.broadcast_in_dim %24, dims = [0, 1, 2, 3] : (tensor<2x4x128x1xf32>) -> tensor<2x4x128x128xf32>
    %26 = stablehlo.subtract %20, %25 : tensor<2x4x128x128xf32>
    %27 = stablehlo.exponential %26 : tensor<2x4x128x128xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %28 = stablehlo.reduce(%27 init: %cst_3) applies stablehlo.add across dimensions = [3] : (tensor<2x4x128x128xf32>, tensor<f32>) -> tensor<2x4x128xf32>
    %29 = stablehlo.broadcast_in_dim %28, dims = [0, 1, 2] : (tensor<2x4x128xf32>) -> tensor<2x4x128x1xf32>
    %30 = stablehlo.broadcast_in_dim %29, dims = [0, 1, 2, 3] : (tensor<2x4x128x1xf32>) -> tensor<2x4x128x128xf32>
    %31 = stablehlo.divide %27, %30 : tensor<2x4x128x128xf32>
    %32 = stablehlo.dot_general %arg2, %31, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [3], precision = [DEFAULT, DEFAULT] : (tensor<2x128x4x32xf32>, tensor<2x4x128x128xf32>) -> tensor<2x4x32x128xf32>
    %33 = stablehlo.transpose %32, dims = [0, 3, 1, 2] : (tensor<2x4x32x128xf32>) -> tensor<2x128x4x32xf32>
    return %33 : tensor<2x128x4x32xf32>
  }
  func.func private @_where(%arg0: tensor<128x128xi1>, %arg1: tensor<2x4x128x128xf32>, %arg2: tensor<f32>) -> tensor<2x4x128x128xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [2, 3] : (tensor<128x128xi1>) -> tensor<2x4x128x128xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4x128x128xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<2x4x128x128xi1>, tensor<2x4x128x128xf32>
    return %3 : tensor<2x4x128x128xf32>
  }
}
