module @jit_llama_block_decode attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x1x128xf32>, %arg1: tensor<i32>, %arg2: tensor<1x64x2x32xf32>, %arg3: tensor<1x64x2x32xf32>, %arg4: tensor<128xf32>, %arg5: tensor<128x128xf32>, %arg6: tensor<128x64xf32>, %arg7: tensor<128x64xf32>, %arg8: tensor<128x128xf32>, %arg9: tensor<128xf32>, %arg10: tensor<128x256xf32>, %arg11: tensor<128x256xf32>, %arg12: tensor<256x128xf32>) -> (tensor<1x1x128xf32> {jax.result_info = "result[0]"}, tensor<1x64x2x32xf32> {jax.result_info = "result[1]"}, tensor<1x64x2x32xf32> {jax.result_info = "result[2]"}) {
    %0 = chlo.square %arg0 : tensor<1x1x128xf32> -> tensor<1x1x128xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<1x1x128xf32>, tensor<f32>) -> tensor<1x1xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x1x1xf32>
    %cst_0 = stablehlo.constant dense<1.280000e+02> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x1x1xf32>
    %4 = stablehlo.divide %2, %3 : tensor<1x1x1xf32>
    %cst_1 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<1x1x1xf32>
    %6 = stablehlo.add %4, %5 : tensor<1x1x1xf32>
    %7 = stablehlo.rsqrt %6 : tensor<1x1x1xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<1x1x1xf32>) -> tensor<1x1x128xf32>
    %9 = stablehlo.multiply %arg0, %8 : tensor<1x1x128xf32>
    %10 = stablehlo.broadcast_in_dim %arg4, dims = [2] : (tensor<128xf32>) -> tensor<1x1x128xf32>
    %11 = stablehlo.multiply %9, %10 : tensor<1x1x128xf32>
    %12 = stablehlo.dot_general %11, %arg5, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x128xf32>) -> tensor<1x1x128xf32>
    %13 = stablehlo.reshape %12 : (tensor<1x1x128xf32>) -> tensor<1x1x4x32xf32>
    %14 = stablehlo.dot_general %11, %arg6, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x64xf32>) -> tensor<1x1x64xf32>
    %15 = stablehlo.reshape %14 : (tensor<1x1x64xf32>) -> tensor<1x1x2x32xf32>
    %16 = stablehlo.dot_general %11, %arg7, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x64xf32>) -> tensor<1x1x64xf32>
    %17 = stablehlo.reshape %16 : (tensor<1x1x64xf32>) -> tensor<1x1x2x32xf32>
    %18 = stablehlo.iota dim = 0 : tensor<16xi32>
    %c = stablehlo.constant dense<2> : tensor<i32>
    %19 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<16xi32>
    %20 = stablehlo.multiply %19, %18 : tensor<16xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %21 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<16xi32>
    %22 = stablehlo.add %21, %20 : tensor<16xi32>
    %23 = stablehlo.negate %22 : tensor<16xi32>
    %24 = stablehlo.convert %23 : (tensor<16xi32>) -> tensor<16xf32>
    %cst_3 = stablehlo.constant dense<3.200000e+01> : tensor<f32>
    %25 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %26 = stablehlo.divide %24, %25 : tensor<16xf32>
    %cst_4 = stablehlo.constant dense<1.000000e+04> : tensor<f32>
    %27 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %28 = stablehlo.power %27, %26 : tensor<16xf32>
    %29 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %30 = stablehlo.broadcast_in_dim %29, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %31 = stablehlo.multiply %30, %28 : tensor<16xf32>
    %32 = stablehlo.cosine %31 : tensor<16xf32>
    %33 = stablehlo.sine %31 : tensor<16xf32>
    %34 = stablehlo.slice %13 [0:1, 0:1, 0:4, 0:16] : (tensor<1x1x4x32xf32>) -> tensor<1x1x4x16xf32>
    %35 = stablehlo.slice %13 [0:1, 0:1, 0:4, 16:32] : (tensor<1x1x4x32xf32>) -> tensor<1x1x4x16xf32>
    %36 = stablehlo.broadcast_in_dim %32, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %37 = stablehlo.broadcast_in_dim %36, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x4x16xf32>
    %38 = stablehlo.multiply %34, %37 : tensor<1x1x4x16xf32>
    %39 = stablehlo.broadcast_in_dim %33, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %40 = stablehlo.broadcast_in_dim %39, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x4x16xf32>
    %41 = stablehlo.multiply %35, %40 : tensor<1x1x4x16xf32>
    %42 = stablehlo.subtract %38, %41 : tensor<1x1x4x16xf32>
    %43 = stablehlo.broadcast_in_dim %32, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %44 = stablehlo.broadcast_in_dim %43, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x4x16xf32>
    %45 = stablehlo.multiply %35, %44 : tensor<1x1x4x16xf32>
    %46 = stablehlo.broadcast_in_dim %33, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %47 = stablehlo.broadcast_in_dim %46, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x4x16xf32>
    %48 = stablehlo.multiply %34, %47 : tensor<1x1x4x16xf32>
    %49 = stablehlo.add %45, %48 : tensor<1x1x4x16xf32>
    %50 = stablehlo.concatenate %42, %49, dim = 3 : (tensor<1x1x4x16xf32>, tensor<1x1x4x16xf32>) -> tensor<1x1x4x32xf32>
    %51 = stablehlo.cosine %31 : tensor<16xf32>
    %52 = stablehlo.sine %31 : tensor<16xf32>
    %53 = stablehlo.slice %15 [0:1, 0:1, 0:2, 0:16] : (tensor<1x1x2x32xf32>) -> tensor<1x1x2x16xf32>
    %54 = stablehlo.slice %15 [0:1, 0:1, 0:2, 16:32] : (tensor<1x1x2x32xf32>) -> tensor<1x1x2x16xf32>
    %55 = stablehlo.broadcast_in_dim %51, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %56 = stablehlo.broadcast_in_dim %55, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x2x16xf32>
    %57 = stablehlo.multiply %53, %56 : tensor<1x1x2x16xf32>
    %58 = stablehlo.broadcast_in_dim %52, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %59 = stablehlo.broadcast_in_dim %58, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x2x16xf32>
    %60 = stablehlo.multiply %54, %59 : tensor<1x1x2x16xf32>
    %61 = stablehlo.subtract %57, %60 : tensor<1x1x2x16xf32>
    %62 = stablehlo.broadcast_in_dim %51, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %63 = stablehlo.broadcast_in_dim %62, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x2x16xf32>
    %64 = stablehlo.multiply %54, %63 : tensor<1x1x2x16xf32>
    %65 = stablehlo.broadcast_in_dim %52, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %66 = stablehlo.broadcast_in_dim %65, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<1x1x2x16xf32>
    %67 = stablehlo.multiply %53, %66 : tensor<1x1x2x16xf32>
    %68 = stablehlo.add %64, %67 : tensor<1x1x2x16xf32>
    %69 = stablehlo.concatenate %61, %68, dim = 3 : (tensor<1x1x2x16xf32>, tensor<1x1x2x16xf32>) -> tensor<1x1x2x32xf32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %70 = stablehlo.compare LT, %arg1, %c_5, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_6 = stablehlo.constant dense<64> : tensor<i32>
    %71 = stablehlo.add %arg1, %c_6 : tensor<i32>
    %72 = stablehlo.select %70, %71, %arg1 : tensor<i1>, tensor<i32>
    %c_7 = stablehlo.constant dense<0> : tensor<i32>
    %c_8 = stablehlo.constant dense<0> : tensor<i32>
    %c_9 = stablehlo.constant dense<0> : tensor<i32>
    %73 = stablehlo.dynamic_update_slice %arg2, %69, %c_7, %72, %c_8, %c_9 : (tensor<1x64x2x32xf32>, tensor<1x1x2x32xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x64x2x32xf32>
    %c_10 = stablehlo.constant dense<0> : tensor<i32>
    %74 = stablehlo.compare LT, %arg1, %c_10, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_11 = stablehlo.constant dense<64> : tensor<i32>
    %75 = stablehlo.add %arg1, %c_11 : tensor<i32>
    %76 = stablehlo.select %74, %75, %arg1 : tensor<i1>, tensor<i32>
    %c_12 = stablehlo.constant dense<0> : tensor<i32>
    %c_13 = stablehlo.constant dense<0> : tensor<i32>
    %c_14 = stablehlo.constant dense<0> : tensor<i32>
    %77 = stablehlo.dynamic_update_slice %arg3, %17, %c_12, %76, %c_13, %c_14 : (tensor<1x64x2x32xf32>, tensor<1x1x2x32xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x64x2x32xf32>
    %78 = stablehlo.reshape %50 : (tensor<1x1x4x32xf32>) -> tensor<1x1x2x2x32xf32>
    %79 = stablehlo.dot_general %73, %78, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x64x2x32xf32>, tensor<1x1x2x2x32xf32>) -> tensor<1x2x64x1x2xf32>
    %80 = stablehlo.transpose %79, dims = [0, 1, 4, 3, 2] : (tensor<1x2x64x1x2xf32>) -> tensor<1x2x2x1x64xf32>
    %cst_15 = stablehlo.constant dense<0.176776692> : tensor<f32>
    %81 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<1x2x2x1x64xf32>
    %82 = stablehlo.multiply %80, %81 : tensor<1x2x2x1x64xf32>
    %83 = stablehlo.iota dim = 0 : tensor<64xi32>
    %84 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<i32>) -> tensor<64xi32>
    %85 = stablehlo.compare LE, %83, %84, SIGNED : (tensor<64xi32>, tensor<64xi32>) -> tensor<64xi1>
    %cst_16 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %86 = call @_where(%85, %82, %cst_16) : (tensor<64xi1>, tensor<1x2x2x1x64xf32>, tensor<f32>) -> tensor<1x2x2x1x64xf32>
    %cst_17 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %87 = stablehlo.reduce(%86 init: %cst_17) applies stablehlo.maximum across dimensions = [4] : (tensor<1x2x2x1x64xf32>, tensor<f32>) -> tensor<1x2x2x1xf32>
    %cst_18 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %88 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<1x2x2x1xf32>
    %89 = stablehlo.maximum %88, %87 : tensor<1x2x2x1xf32>
    %90 = stablehlo.broadcast_in_dim %89, dims = [0, 1, 2, 3] : (tensor<1x2x2x1xf32>) -> tensor<1x2x2x1x1xf32>
    %91 = stablehlo.broadcast_in_dim %90, dims = [0, 1, 2, 3, 4] : (tensor<1x2x2x1x1xf32>) -> tensor<1x2x2x1x64xf32>
    %92 = stablehlo.subtract %86, %91 : tensor<1x2x2x1x64xf32>
    %93 = stablehlo.exponential %92 : tensor<1x2x2x1x64xf32>
    %cst_19 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %94 = stablehlo.reduce(%93 init: %cst_19) applies stablehlo.add across dimensions = [4] : (tensor<1x2x2x1x64xf32>, tensor<f32>) -> tensor<1x2x2x1xf32>
    %95 = stablehlo.broadcast_in_dim %94, dims = [0, 1, 2, 3] : (tensor<1x2x2x1xf32>) -> tensor<1x2x2x1x1xf32>
    %96 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2, 3, 4] : (tensor<1x2x2x1x1xf32>) -> tensor<1x2x2x1x64xf32>
    %97 = stablehlo.divide %93, %96 : tensor<1x2x2x1x64xf32>
    %98 = stablehlo.dot_general %77, %97, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<1x64x2x32xf32>, tensor<1x2x2x1x64xf32>) -> tensor<1x2x32x2x1xf32>
    %99 = stablehlo.transpose %98, dims = [0, 4, 1, 3, 2] : (tensor<1x2x32x2x1xf32>) -> tensor<1x1x2x2x32xf32>
    %100 = stablehlo.reshape %99 : (tensor<1x1x2x2x32xf32>) -> tensor<1x1x128xf32>
    %101 = stablehlo.dot_general %100, %arg8, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x128xf32>) -> tensor<1x1x128xf32>
    %102 = stablehlo.add %arg0, %101 : tensor<1x1x128xf32>
    %103 = chlo.square %102 : tensor<1x1x128xf32> -> tensor<1x1x128xf32>
    %cst_20 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %104 = stablehlo.reduce(%103 init: %cst_20) applies stablehlo.add across dimensions = [2] : (tensor<1x1x128xf32>, tensor<f32>) -> tensor<1x1xf32>
    %105 = stablehlo.broadcast_in_dim %104, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x1x1xf32>
    %cst_21 = stablehlo.constant dense<1.280000e+02> : tensor<f32>
    %106 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<1x1x1xf32>
    %107 = stablehlo.divide %105, %106 : tensor<1x1x1xf32>
    %cst_22 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %108 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<1x1x1xf32>
    %109 = stablehlo.add %107, %108 : tensor<1x1x1xf32>
    %110 = stablehlo.rsqrt %109 : tensor<1x1x1xf32>
    %111 = stablehlo.broadcast_in_dim %110, dims = [0, 1, 2] : (tensor<1x1x1xf32>) -> tensor<1x1x128xf32>
    %112 = stablehlo.multiply %102, %111 : tensor<1x1x128xf32>
    %113 = stablehlo.broadcast_in_dim %arg9, dims = [2] : (tensor<128xf32>) -> tensor<1x1x128xf32>
    %114 = stablehlo.multiply %112, %113 : tensor<1x1x128xf32>
    %115 = stablehlo.dot_general %114, %arg10, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x256xf32>) -> tensor<1x1x256xf32>
    %116 = call @silu(%115) : (tensor<1x1x256xf32>) -> tensor<1x1x256xf32>
    %117 = stablehlo.dot_general %114, %arg11, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x128xf32>, tensor<128x256xf32>) -> tensor<1x1x256xf32>
    %118 = stablehlo.multiply %116, %117 : tensor<1x1x256xf32>
    %119 = stablehlo.dot_general %118, %arg12, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x1x256xf32>, tensor<256x128xf32>) -> tensor<1x1x128xf32>
    %120 = stablehlo.add %102, %119 : tensor<1x1x128xf32>
    return %120, %73, %77 : tensor<1x1x128xf32>, tensor<1x64x2x32xf32>, tensor<1x64x2x32xf32>
  }
  func.func private @_where(%arg0: tensor<64xi1>, %arg1: tensor<1x2x2x1x64xf32>, %arg2: tensor<f32>) -> tensor<1x2x2x1x64xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [4] : (tensor<64xi1>) -> tensor<1x2x2x1x64xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<1x2x2x1x64xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<1x2x2x1x64xi1>, tensor<1x2x2x1x64xf32>
    return %3 : tensor<1x2x2x1x64xf32>
  }
  func.func private @silu(%arg0: tensor<1x1x256xf32>) -> tensor<1x1x256xf32> {
    %0 = stablehlo.negate %arg0 : tensor<1x1x256xf32>
    %1 = stablehlo.exponential %0 : tensor<1x1x256xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x1x256xf32>
    %3 = stablehlo.add %2, %1 : tensor<1x1x256xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x1x256xf32>
    %5 = stablehlo.divide %4, %3 : tensor<1x1x256xf32>
    %6 = stablehlo.multiply %arg0, %5 : tensor<1x1x256xf32>
    return %6 : tensor<1x1x256xf32>
  }
}
