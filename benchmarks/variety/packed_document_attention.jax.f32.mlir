module @jit_packed_document_attention attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x128x4x32xf32>, %arg1: tensor<1x128x4x32xf32>, %arg2: tensor<1x128x4x32xf32>, %arg3: tensor<128xi32>) -> (tensor<1x128x4x32xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg3, dims = [0] : (tensor<128xi32>) -> tensor<128x1xi32>
    %1 = stablehlo.broadcast_in_dim %arg3, dims = [1] : (tensor<128xi32>) -> tensor<1x128xi32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<128x1xi32>) -> tensor<128x128xi32>
    %3 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<1x128xi32>) -> tensor<128x128xi32>
    %4 = stablehlo.compare EQ, %2, %3, SIGNED : (tensor<128x128xi32>, tensor<128x128xi32>) -> tensor<128x128xi1>
    %5 = stablehlo.iota dim = 0 : tensor<128x128xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %6 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<128x128xi32>
    %7 = stablehlo.add %5, %6 : tensor<128x128xi32>
    %8 = stablehlo.iota dim = 1 : tensor<128x128xi32>
    %9 = stablehlo.compare GE, %7, %8, SIGNED : (tensor<128x128xi32>, tensor<128x128xi32>) -> tensor<128x128xi1>
    %10 = stablehlo.and %4, %9 : tensor<128x128xi1>
    %11 = stablehlo.broadcast_in_dim %10, dims = [2, 3] : (tensor<128x128xi1>) -> tensor<1x1x128x128xi1>
    %12 = stablehlo.reshape %arg0 : (tensor<1x128x4x32xf32>) -> tensor<1x128x4x1x32xf32>
    %13 = stablehlo.broadcast_in_dim %11, dims = [0, 1, 3, 4] : (tensor<1x1x128x128xi1>) -> tensor<1x1x1x128x128xi1>
    %14 = stablehlo.dot_general %12, %arg1, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT] : (tensor<1x128x4x1x32xf32>, tensor<1x128x4x32xf32>) -> tensor<1x4x128x1x128xf32>
    %cst = stablehlo.constant dense<0.176776692> : tensor<f32>
    %15 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x4x128x1x128xf32>
    %16 = stablehlo.multiply %14, %15 : tensor<1x4x128x1x128xf32>
    %c_0 = stablehlo.constant dense<true> : tensor<i1>
    %17 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i1>) -> tensor<1x4x128x128xi1>
    %18 = stablehlo.broadcast_in_dim %17, dims = [1, 2, 3, 4] : (tensor<1x4x128x128xi1>) -> tensor<1x1x4x128x128xi1>
    %19 = stablehlo.transpose %13, dims = [2, 0, 1, 3, 4] : (tensor<1x1x1x128x128xi1>) -> tensor<1x1x1x128x128xi1>
    %20 = stablehlo.broadcast_in_dim %19, dims = [0, 1, 2, 3, 4] : (tensor<1x1x1x128x128xi1>) -> tensor<1x1x4x128x128xi1>
    %21 = stablehlo.and %18, %20 : tensor<1x1x4x128x128xi1>
    %cst_1 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %22 = call @_where(%21, %16, %cst_1) : (tensor<1x1x4x128x128xi1>, tensor<1x4x128x1x128xf32>, tensor<f32>) -> tensor<1x1x4x128x128xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %23 = stablehlo.reduce(%22 init: %cst_2) applies stablehlo.maximum across dimensions = [4] : (tensor<1x1x4x128x128xf32>, tensor<f32>) -> tensor<1x1x4x128xf32>
    %cst_3 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %24 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1x1x4x128xf32>
    %25 = stablehlo.maximum %24, %23 : tensor<1x1x4x128xf32>
    %26 = stablehlo.broadcast_in_dim %25, dims = [0, 1, 2, 3] : (tensor<1x1x4x128xf32>) -> tensor<1x1x4x128x1xf32>
    %27 = stablehlo.broadcast_in_dim %26, dims = [0, 1, 2, 3, 4] : (tensor<1x1x4x128x1xf32>) -> tensor<1x1x4x128x128xf32>
    %28 = stablehlo.subtract %22, %27 : tensor<1x1x4x128x128xf32>
    %29 = stablehlo.exponential %28 : tensor<1x1x4x128x128xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %30 = stablehlo.reduce(%29 init: %cst_4) applies stablehlo.add across dimensions = [4] : (tensor<1x1x4x128x128xf32>, tensor<f32>) -> tensor<1x1x4x128xf32>
    %31 = stablehlo.broadcast_in_dim %30, dims = [0, 1, 2, 3] : (tensor<1x1x4x128xf32>) -> tensor<1x1x4x128x1xf32>
    %32 = stablehlo.broadcast_in_dim %31, dims = [0, 1, 2, 3, 4] : (tensor<1x1x4x128x1xf32>) -> tensor<1x1x4x128x128xf32>
    %33 = stablehlo.divide %29, %32 : tensor<1x1x4x128x128xf32>
    %34 = stablehlo.dot_general %arg2, %33, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x128x4x32xf32>, tensor<1x1x4x128x128xf32>) -> tensor<1x4x32x1x128xf32>
    %35 = stablehlo.transpose %34, dims = [3, 0, 4, 1, 2] : (tensor<1x4x32x1x128xf32>) -> tensor<1x1x128x4x32xf32>
    %36 = stablehlo.transpose %35, dims = [1, 2, 3, 0, 4] : (tensor<1x1x128x4x32xf32>) -> tensor<1x128x4x1x32xf32>
    %37 = stablehlo.reshape %36 : (tensor<1x128x4x1x32xf32>) -> tensor<1x128x4x32xf32>
    return %37 : tensor<1x128x4x32xf32>
  }
  func.func private @_where(%arg0: tensor<1x1x4x128x128xi1>, %arg1: tensor<1x4x128x1x128xf32>, %arg2: tensor<f32>) -> tensor<1x1x4x128x128xf32> {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<1x4x128x128xf32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3, 4] : (tensor<1x4x128x128xf32>) -> tensor<1x1x4x128x128xf32>
    %2 = stablehlo.transpose %arg1, dims = [3, 0, 1, 2, 4] : (tensor<1x4x128x1x128xf32>) -> tensor<1x1x4x128x128xf32>
    %3 = stablehlo.select %arg0, %2, %1 : tensor<1x1x4x128x128xi1>, tensor<1x1x4x128x128xf32>
    return %3 : tensor<1x1x4x128x128xf32>
  }
}
