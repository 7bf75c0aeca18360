func.func @main(%x: tensor<8x512xf32>, %w: tensor<2048x512xf32>) -> tensor<8x2048xf32> {
  %zero = arith.constant 0.0 : f32
  %epsilon = arith.constant 0.5 : f32
  %rows = tensor.empty() : tensor<8xf32>
  %no_squares = linalg.fill ins(%zero : f32) outs(%rows : tensor<8xf32>) -> tensor<8xf32>
  %squares = linalg.generic {
      indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<8x512xf32>) outs(%no_squares : tensor<8xf32>) {
  ^bb0(%value: f32, %total: f32):
    %square = arith.mulf %value, %value : f32
    %next = arith.addf %total, %square : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  %like_x = tensor.empty() : tensor<8x512xf32>
  %normalized = linalg.generic {
      indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>, affine_map<(m, k) -> (m, k)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares : tensor<8x512xf32>, tensor<8xf32>) outs(%like_x : tensor<8x512xf32>) {
  ^bb0(%value: f32, %total: f32, %out: f32):
    %padded = arith.addf %total, %epsilon : f32
    %norm = math.sqrt %padded : f32
    %quotient = arith.divf %value, %norm : f32
    linalg.yield %quotient : f32
  } -> tensor<8x512xf32>
  %like_y = tensor.empty() : tensor<8x2048xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%like_y : tensor<8x2048xf32>) -> tensor<8x2048xf32>
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%normalized, %w : tensor<8x512xf32>, tensor<2048x512xf32>)
      outs(%zeros : tensor<8x2048xf32>) -> tensor<8x2048xf32>
  return %y : tensor<8x2048xf32>
}
