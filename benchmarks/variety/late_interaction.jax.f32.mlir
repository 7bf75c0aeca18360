module @jit_late_interaction attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<32x64xf32>, %arg1: tensor<50x90x64xf32>) -> (tensor<50xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg1, %arg0, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<50x90x64xf32>, tensor<32x64xf32>) -> tensor<50x90x32xf32>
    %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<50x90x32xf32>) -> tensor<50x32x90xf32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.maximum across dimensions = [2] : (tensor<50x32x90xf32>, tensor<f32>) -> tensor<50x32xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%2 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<50x32xf32>, tensor<f32>) -> tensor<50xf32>
    return %3 : tensor<50xf32>
  }
}
