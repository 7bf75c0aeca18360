module @jit_qknorm_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x1x6x40xf32>, %arg1: tensor<1x203x2x40xf32>, %arg2: tensor<1x203x2x40xf32>, %arg3: tensor<40xf32>, %arg4: tensor<40xf32>) -> (tensor<1x1x6x40xf32> {jax.result_info = "result"}) {
    %0 = chlo.square %arg0 : tensor<1x1x6x40xf32> -> tensor<1x1x6x40xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [3] : (tensor<1x1x6x40xf32>, tensor<f32>) -> tensor<1x1x6xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x6xf32>) -> tensor<1x1x6x1xf32>
    %cst_0 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x1x6x1xf32>
    %4 = stablehlo.divide %2, %3 : tensor<1x1x6x1xf32>
    %cst_1 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<1x1x6x1xf32>
    %6 = stablehlo.add %4, %5 : tensor<1x1x6x1xf32>
    %7 = stablehlo.rsqrt %6 : tensor<1x1x6x1xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2, 3] : (tensor<1x1x6x1xf32>) -> tensor<1x1x6x40xf32>
    %9 = stablehlo.multiply %arg0, %8 : tensor<1x1x6x40xf32>
    %10 = stablehlo.broadcast_in_dim %arg3, dims = [3] : (tensor<40xf32>) -> tensor<1x1x1x40xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1, 2, 3] : (tensor<1x1x1x40xf32>) -> tensor<1x1x6x40xf32>
    %12 = stablehlo.multiply %9, %11 : tensor<1x1x6x40xf32>
    %13 = chlo.square %arg1 : tensor<1x203x2x40xf32> -> tensor<1x203x2x40xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %14 = stablehlo.reduce(%13 init: %cst_2) applies stablehlo.add across dimensions = [3] : (tensor<1x203x2x40xf32>, tensor<f32>) -> tensor<1x203x2xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0, 1, 2] : (tensor<1x203x2xf32>) -> tensor<1x203x2x1xf32>
    %cst_3 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1x203x2x1xf32>
    %17 = stablehlo.divide %15, %16 : tensor<1x203x2x1xf32>
    %cst_4 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<1x203x2x1xf32>
    %19 = stablehlo.add %17, %18 : tensor<1x203x2x1xf32>
    %20 = stablehlo.rsqrt %19 : tensor<1x203x2x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1, 2, 3] : (tensor<1x203x2x1xf32>) -> tensor<1x203x2x40xf32>
    %22 = stablehlo.multiply %arg1, %21 : tensor<1x203x2x40xf32>
    %23 = stablehlo.broadcast_in_dim %arg4, dims = [3] : (tensor<40xf32>) -> tensor<1x1x1x40xf32>
    %24 = stablehlo.broadcast_in_dim %23, dims = [0, 1, 2, 3] : (tensor<1x1x1x40xf32>) -> tensor<1x203x2x40xf32>
    %25 = stablehlo.multiply %22, %24 : tensor<1x203x2x40xf32>
    %26 = stablehlo.reshape %12 : (tensor<1x1x6x40xf32>) -> tensor<1x1x2x3x40xf32>
    %27 = stablehlo.dot_general %25, %26, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xf32>, tensor<1x1x2x3x40xf32>) -> tensor<1x2x203x1x3xf32>
    %28 = stablehlo.transpose %27, dims = [0, 1, 4, 3, 2] : (tensor<1x2x203x1x3xf32>) -> tensor<1x2x3x1x203xf32>
    %cst_5 = stablehlo.constant dense<0.158113882> : tensor<f32>
    %29 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<f32>) -> tensor<1x2x3x1x203xf32>
    %30 = stablehlo.multiply %28, %29 : tensor<1x2x3x1x203xf32>
    %cst_6 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %31 = stablehlo.reduce(%30 init: %cst_6) applies stablehlo.maximum across dimensions = [4] : (tensor<1x2x3x1x203xf32>, tensor<f32>) -> tensor<1x2x3x1xf32>
    %cst_7 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %32 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<1x2x3x1xf32>
    %33 = stablehlo.maximum %32, %31 : tensor<1x2x3x1xf32>
    %34 = stablehlo.broadcast_in_dim %33, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xf32>) -> tensor<1x2x3x1x1xf32>
    %35 = stablehlo.broadcast_in_dim %34, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xf32>) -> tensor<1x2x3x1x203xf32>
    %36 = stablehlo.subtract %30, %35 : tensor<1x2x3x1x203xf32>
    %37 = stablehlo.exponential %36 : tensor<1x2x3x1x203xf32>
    %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %38 = stablehlo.reduce(%37 init: %cst_8) applies stablehlo.add across dimensions = [4] : (tensor<1x2x3x1x203xf32>, tensor<f32>) -> tensor<1x2x3x1xf32>
    %39 = stablehlo.broadcast_in_dim %38, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xf32>) -> tensor<1x2x3x1x1xf32>
    %40 = stablehlo.broadcast_in_dim %39, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xf32>) -> tensor<1x2x3x1x203xf32>
    %41 = stablehlo.divide %37, %40 : tensor<1x2x3x1x203xf32>
    %42 = stablehlo.dot_general %arg2, %41, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xf32>, tensor<1x2x3x1x203xf32>) -> tensor<1x2x40x3x1xf32>
    %43 = stablehlo.transpose %42, dims = [0, 4, 1, 3, 2] : (tensor<1x2x40x3x1xf32>) -> tensor<1x1x2x3x40xf32>
    %44 = stablehlo.reshape %43 : (tensor<1x1x2x3x40xf32>) -> tensor<1x1x6x40xf32>
    return %44 : tensor<1x1x6x40xf32>
  }
}
