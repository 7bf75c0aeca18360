module @jit_lora attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<7x1000xf32>, %arg1: tensor<1000x333xf32>, %arg2: tensor<1000x5xf32>, %arg3: tensor<5x333xf32>) -> (tensor<7x333xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x1000xf32>, tensor<1000x333xf32>) -> tensor<7x333xf32>
    %1 = stablehlo.dot_general %arg0, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x1000xf32>, tensor<1000x5xf32>) -> tensor<7x5xf32>
    %2 = stablehlo.dot_general %1, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x5xf32>, tensor<5x333xf32>) -> tensor<7x333xf32>
    %cst = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<7x333xf32>
    %4 = stablehlo.multiply %3, %2 : tensor<7x333xf32>
    %5 = stablehlo.add %0, %4 : tensor<7x333xf32>
    return %5 : tensor<7x333xf32>
  }
}
