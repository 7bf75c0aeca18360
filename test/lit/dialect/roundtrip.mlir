// RUN: symfuse opt %s | symfuse opt | FileCheck %s
// RUN: symfuse opt %s --emit-bytecode | symfuse opt --pass-pipeline='builtin.module(canonicalize,cse)' | FileCheck %s

// Each row's sum of the even columns up to `last`, with the columns split over the grid.

// CHECK-LABEL: func.func @masked_sum
// CHECK: "sgraph.region"
// CHECK: call @original
// CHECK: "sgraph.source_result"
// CHECK: "sgraph.program"
// CHECK: shape = [8, #sgraph.mul<[2, #sgraph.size<"n">]>]
// CHECK: "sgraph.family"
// CHECK: "sgraph.kernel"
// CHECK: "sgraph.loop"
// CHECK: "sgraph.window"() {range = [0, #sgraph.add<[#sgraph.scalar<"last", index>, 1]>]}
// CHECK: "sgraph.load"() {at = ["m", #sgraph.mul<[2, "k"]>], tensor = "x"}
// CHECK: "sgraph.thread"
// CHECK: "sgraph.carry"
// CHECK: layout = #sgraph.symbol<"layout">
// CHECK: split = #sgraph.split<"k", "p">, tiles = {k = #sgraph.symbol<"tile_k">
// CHECK: "sgraph.kernel"
// CHECK: options = {warps = 4 : i64}, tiles = {m = 8 : i64}
// CHECK: "sgraph.obligation"() {claim = "the tiles of k cover it once", method = "z3"}
// CHECK: funnel = [#sgraph.count<"generated", 3 : i64>], version = 1 : i64
func.func @masked_sum(%x: tensor<8x?xf32>, %n: index, %last: index) -> tensor<8xf32> {
  %x_in = "sgraph.input"(%x) : (tensor<8x?xf32>) -> !sgraph.value
  %n_in = "sgraph.input"(%n) : (index) -> !sgraph.value
  %last_in = "sgraph.input"(%last) : (index) -> !sgraph.value
  %out = "sgraph.region"(%x_in, %n_in, %last_in) ({
    %source = func.call @original(%x, %last) : (tensor<8x?xf32>, index) -> tensor<8xf32>
    "sgraph.source_result"(%source) : (tensor<8xf32>) -> ()
  }, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, #sgraph.mul<[2, #sgraph.size<"n">]>], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = #sgraph.size<"n">} : () -> ()
      %k = "sgraph.index"() {value = "k"} : () -> index
      %end = "sgraph.index"() {value = #sgraph.scalar<"last", index>} : () -> index
      %kept = "sgraph.map"(%k, %end) {operator = "le"} : (index, index) -> i1
      %value = "sgraph.load"() {tensor = "x", at = ["m", #sgraph.mul<[2, "k"]>]} : () -> f32
      %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
      %masked = "sgraph.map"(%kept, %value, %zero) {operator = "select"} : (i1, f32, f32) -> f32
      %total = "sgraph.reduce"(%masked) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [#sgraph.size<"n">, #sgraph.scalar<"last", index>], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      "sgraph.axis"() {name = "p", extent = #sgraph.size<"parts">} : () -> ()
      "sgraph.tensor"() {name = "sums", shape = [#sgraph.size<"parts">, 8], element = f32} : () -> ()
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          "sgraph.window"() {range = [0, #sgraph.add<[#sgraph.scalar<"last", index>, 1]>]} : () -> ()
          %tile = "sgraph.load"() {tensor = "x", at = ["m", #sgraph.mul<[2, "k"]>]} : () -> f32
          "sgraph.thread"() ({
            %k = "sgraph.index"() {value = "k"} : () -> index
            %end = "sgraph.index"() {value = #sgraph.scalar<"last", index>} : () -> index
            %kept = "sgraph.map"(%k, %end) {operator = "le"} : (index, index) -> i1
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %masked = "sgraph.map"(%kept, %tile, %zero) {operator = "select"} : (i1, f32, f32) -> f32
            %part = "sgraph.reduce"(%masked) {operator = "sum", over = "k"} : (f32) -> f32
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = #sgraph.symbol<"layout">} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %sum = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%sum) {tensor = "sums", axes = ["p", "m"]} : (f32) -> ()
        }) {layout = #sgraph.symbol<"layout">} : () -> ()
      }) {grid = ["p", "m"], split = #sgraph.split<"k", "p">, parts = #sgraph.symbol<"parts">,
          tiles = {p = #sgraph.symbol<"tile_p">, m = #sgraph.symbol<"tile_m">, k = #sgraph.symbol<"tile_k">}} : () -> ()
      "sgraph.kernel"() ({
        %sums = "sgraph.load"() {tensor = "sums", at = ["p", "m"]} : () -> f32
        "sgraph.thread"() ({
          %total = "sgraph.reduce"(%sums) {operator = "sum", over = "p"} : (f32) -> f32
          "sgraph.store"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 8}, options = {warps = 4}} : () -> ()
      "sgraph.proof"() ({
        "sgraph.obligation"() {claim = "the tiles of k cover it once", method = "z3"} : () -> ()
      }) {rules = [], assumptions = [], error = 1.0e-07} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = [#sgraph.count<"generated", 3>]} : (!sgraph.value, !sgraph.value, !sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

func.func private @original(tensor<8x?xf32>, index) -> tensor<8xf32>
