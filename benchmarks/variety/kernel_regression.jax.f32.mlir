module @jit_kernel_regression attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<256x24xf32>, %arg1: tensor<500x24xf32>, %arg2: tensor<500x8xf32>) -> (tensor<256x8xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.multiply %arg0, %arg0 : tensor<256x24xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<256x24xf32>, tensor<f32>) -> tensor<256xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<256xf32>) -> tensor<256x1xf32>
    %3 = stablehlo.multiply %arg1, %arg1 : tensor<500x24xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %4 = stablehlo.reduce(%3 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<500x24xf32>, tensor<f32>) -> tensor<500xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [1] : (tensor<500xf32>) -> tensor<1x500xf32>
    %6 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<256x1xf32>) -> tensor<256x500xf32>
    %7 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<1x500xf32>) -> tensor<256x500xf32>
    %8 = stablehlo.add %6, %7 : tensor<256x500xf32>
    %cst_1 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<256x24xf32>
    %10 = stablehlo.multiply %9, %arg0 : tensor<256x24xf32>
    %11 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<500x24xf32>) -> tensor<24x500xf32>
    %12 = stablehlo.dot_general %10, %11, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<256x24xf32>, tensor<24x500xf32>) -> tensor<256x500xf32>
    %13 = stablehlo.subtract %8, %12 : tensor<256x500xf32>
    %14 = stablehlo.negate %13 : tensor<256x500xf32>
    %cst_2 = stablehlo.constant dense<3.200000e+01> : tensor<f32>
    %15 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<256x500xf32>
    %16 = stablehlo.divide %14, %15 : tensor<256x500xf32>
    %cst_3 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %17 = stablehlo.reduce(%16 init: %cst_3) applies stablehlo.maximum across dimensions = [1] : (tensor<256x500xf32>, tensor<f32>) -> tensor<256xf32>
    %cst_4 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<256xf32>
    %19 = stablehlo.maximum %18, %17 : tensor<256xf32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0] : (tensor<256xf32>) -> tensor<256x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1] : (tensor<256x1xf32>) -> tensor<256x500xf32>
    %22 = stablehlo.subtract %16, %21 : tensor<256x500xf32>
    %23 = stablehlo.exponential %22 : tensor<256x500xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %24 = stablehlo.reduce(%23 init: %cst_5) applies stablehlo.add across dimensions = [1] : (tensor<256x500xf32>, tensor<f32>) -> tensor<256xf32>
    %25 = stablehlo.broadcast_in_dim %24, dims = [0] : (tensor<256xf32>) -> tensor<256x1xf32>
    %26 = stablehlo.broadcast_in_dim %25, dims = [0, 1] : (tensor<256x1xf32>) -> tensor<256x500xf32>
    %27 = stablehlo.divide %23, %26 : tensor<256x500xf32>
    %28 = stablehlo.dot_general %27, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<256x500xf32>, tensor<500x8xf32>) -> tensor<256x8xf32>
    return %28 : tensor<256x8xf32>
  }
}
