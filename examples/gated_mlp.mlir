// The first half of a decoder's feed-forward block, for eight tokens, in the StableHLO that JAX exports:
//
//   h = x / sqrt(mean(x * x) + 1e-6) * gain
//   y = silu(h @ gate) * (h @ up)
//
// `make demo` compiles it, checks its values, and times it beside stock IREE.
func.func @main(%x: tensor<8x2048xf32>, %gain: tensor<2048xf32>,
                %gate: tensor<2048x5632xf32>, %up: tensor<2048x5632xf32>) -> tensor<8x5632xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %width = stablehlo.constant dense<2048.0> : tensor<8xf32>
  %epsilon = stablehlo.constant dense<1.0e-6> : tensor<8xf32>

  %squares = stablehlo.multiply %x, %x : tensor<8x2048xf32>
  %total = stablehlo.reduce(%squares init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<8x2048xf32>, tensor<f32>) -> tensor<8xf32>
  %mean = stablehlo.divide %total, %width : tensor<8xf32>
  %padded = stablehlo.add %mean, %epsilon : tensor<8xf32>
  %root = stablehlo.sqrt %padded : tensor<8xf32>
  %roots = stablehlo.broadcast_in_dim %root, dims = [0] : (tensor<8xf32>) -> tensor<8x2048xf32>
  %gains = stablehlo.broadcast_in_dim %gain, dims = [1] : (tensor<2048xf32>) -> tensor<8x2048xf32>
  %normalized = stablehlo.divide %x, %roots : tensor<8x2048xf32>
  %h = stablehlo.multiply %normalized, %gains : tensor<8x2048xf32>

  %a = stablehlo.dot_general %h, %gate, contracting_dims = [1] x [0]
      : (tensor<8x2048xf32>, tensor<2048x5632xf32>) -> tensor<8x5632xf32>
  %b = stablehlo.dot_general %h, %up, contracting_dims = [1] x [0]
      : (tensor<8x2048xf32>, tensor<2048x5632xf32>) -> tensor<8x5632xf32>
  %sigmoid = stablehlo.logistic %a : tensor<8x5632xf32>
  %silu = stablehlo.multiply %a, %sigmoid : tensor<8x5632xf32>
  %y = stablehlo.multiply %silu, %b : tensor<8x5632xf32>
  return %y : tensor<8x5632xf32>
}
