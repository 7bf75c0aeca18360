module @jit_qknorm_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x1x6x40xbf16>, %arg1: tensor<1x203x2x40xbf16>, %arg2: tensor<1x203x2x40xbf16>, %arg3: tensor<40xbf16>, %arg4: tensor<40xbf16>) -> (tensor<1x1x6x40xbf16> {jax.result_info = "result"}) {
    %0 = chlo.square %arg0 : tensor<1x1x6x40xbf16> -> tensor<1x1x6x40xbf16>
    %1 = stablehlo.convert %0 : (tensor<1x1x6x40xbf16>) -> tensor<1x1x6x40xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.add across dimensions = [3] : (tensor<1x1x6x40xf32>, tensor<f32>) -> tensor<1x1x6xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 2] : (tensor<1x1x6xf32>) -> tensor<1x1x6x1xf32>
    %cst_0 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x1x6x1xf32>
    %5 = stablehlo.divide %3, %4 : tensor<1x1x6x1xf32>
    %6 = stablehlo.convert %5 : (tensor<1x1x6x1xf32>) -> tensor<1x1x6x1xbf16>
    %cst_1 = stablehlo.constant dense<9.983770e-07> : tensor<bf16>
    %7 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<bf16>) -> tensor<1x1x6x1xbf16>
    %8 = stablehlo.add %6, %7 : tensor<1x1x6x1xbf16>
    %9 = stablehlo.rsqrt %8 : tensor<1x1x6x1xbf16>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1, 2, 3] : (tensor<1x1x6x1xbf16>) -> tensor<1x1x6x40xbf16>
    %11 = stablehlo.multiply %arg0, %10 : tensor<1x1x6x40xbf16>
    %12 = stablehlo.broadcast_in_dim %arg3, dims = [3] : (tensor<40xbf16>) -> tensor<1x1x1x40xbf16>
    %13 = stablehlo.broadcast_in_dim %12, dims = [0, 1, 2, 3] : (tensor<1x1x1x40xbf16>) -> tensor<1x1x6x40xbf16>
    %14 = stablehlo.multiply %11, %13 : tensor<1x1x6x40xbf16>
    %15 = chlo.square %arg1 : tensor<1x203x2x40xbf16> -> tensor<1x203x2x40xbf16>
    %16 = stablehlo.convert %15 : (tensor<1x203x2x40xbf16>) -> tensor<1x203x2x40xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %17 = stablehlo.reduce(%16 init: %cst_2) applies stablehlo.add across dimensions = [3] : (tensor<1x203x2x40xf32>, tensor<f32>) -> tensor<1x203x2xf32>
    %18 = stablehlo.broadcast_in_dim %17, dims = [0, 1, 2] : (tensor<1x203x2xf32>) -> tensor<1x203x2x1xf32>
    %cst_3 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %19 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1x203x2x1xf32>
    %20 = stablehlo.divide %18, %19 : tensor<1x203x2x1xf32>
    %21 = stablehlo.convert %20 : (tensor<1x203x2x1xf32>) -> tensor<1x203x2x1xbf16>
    %cst_4 = stablehlo.constant dense<9.983770e-07> : tensor<bf16>
    %22 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<bf16>) -> tensor<1x203x2x1xbf16>
    %23 = stablehlo.add %21, %22 : tensor<1x203x2x1xbf16>
    %24 = stablehlo.rsqrt %23 : tensor<1x203x2x1xbf16>
    %25 = stablehlo.broadcast_in_dim %24, dims = [0, 1, 2, 3] : (tensor<1x203x2x1xbf16>) -> tensor<1x203x2x40xbf16>
    %26 = stablehlo.multiply %arg1, %25 : tensor<1x203x2x40xbf16>
    %27 = stablehlo.broadcast_in_dim %arg4, dims = [3] : (tensor<40xbf16>) -> tensor<1x1x1x40xbf16>
    %28 = stablehlo.broadcast_in_dim %27, dims = [0, 1, 2, 3] : (tensor<1x1x1x40xbf16>) -> tensor<1x203x2x40xbf16>
    %29 = stablehlo.multiply %26, %28 : tensor<1x203x2x40xbf16>
    %30 = stablehlo.reshape %14 : (tensor<1x1x6x40xbf16>) -> tensor<1x1x2x3x40xbf16>
    %31 = stablehlo.dot_general %29, %30, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xbf16>, tensor<1x1x2x3x40xbf16>) -> tensor<1x2x203x1x3xbf16>
    %32 = stablehlo.transpose %31, dims = [0, 1, 4, 3, 2] : (tensor<1x2x203x1x3xbf16>) -> tensor<1x2x3x1x203xbf16>
    %cst_5 = stablehlo.constant dense<1.582030e-01> : tensor<bf16>
    %33 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<bf16>) -> tensor<1x2x3x1x203xbf16>
    %34 = stablehlo.multiply %32, %33 : tensor<1x2x3x1x203xbf16>
    %cst_6 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %35 = stablehlo.reduce(%34 init: %cst_6) applies stablehlo.maximum across dimensions = [4] : (tensor<1x2x3x1x203xbf16>, tensor<bf16>) -> tensor<1x2x3x1xbf16>
    %cst_7 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %36 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<bf16>) -> tensor<1x2x3x1xbf16>
    %37 = stablehlo.maximum %36, %35 : tensor<1x2x3x1xbf16>
    %38 = stablehlo.broadcast_in_dim %37, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xbf16>) -> tensor<1x2x3x1x1xbf16>
    %39 = stablehlo.broadcast_in_dim %38, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xbf16>) -> tensor<1x2x3x1x203xbf16>
    %40 = stablehlo.subtract %34, %39 : tensor<1x2x3x1x203xbf16>
    %41 = stablehlo.exponential %40 : tensor<1x2x3x1x203xbf16>
    %42 = stablehlo.convert %41 : (tensor<1x2x3x1x203xbf16>) -> tensor<1x2x3x1x203xf32>
    %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %43 = stablehlo.reduce(%42 init: %cst_8) applies stablehlo.add across dimensions = [4] : (tensor<1x2x3x1x203xf32>, tensor<f32>) -> tensor<1x2x3x1xf32>
    %44 = stablehlo.broadcast_in_dim %43, dims = [0, 1, 2, 3] : (tensor<1x2x3x1xf32>) -> tensor<1x2x3x1x1xf32>
    %45 = stablehlo.convert %44 : (tensor<1x2x3x1x1xf32>) -> tensor<1x2x3x1x1xbf16>
    %46 = stablehlo.broadcast_in_dim %45, dims = [0, 1, 2, 3, 4] : (tensor<1x2x3x1x1xbf16>) -> tensor<1x2x3x1x203xbf16>
    %47 = stablehlo.divide %41, %46 : tensor<1x2x3x1x203xbf16>
    %48 = stablehlo.dot_general %arg2, %47, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x203x2x40xbf16>, tensor<1x2x3x1x203xbf16>) -> tensor<1x2x40x3x1xbf16>
    %49 = stablehlo.transpose %48, dims = [0, 4, 1, 3, 2] : (tensor<1x2x40x3x1xbf16>) -> tensor<1x1x2x3x40xbf16>
    %50 = stablehlo.reshape %49 : (tensor<1x1x2x3x40xbf16>) -> tensor<1x1x6x40xbf16>
    return %50 : tensor<1x1x6x40xbf16>
  }
}
