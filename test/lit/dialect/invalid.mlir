// RUN: symfuse opt %s --split-input-file --verify-diagnostics

func.func @wrong_version(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  // expected-error @+1 {{'sgraph.region' op has format version 2, but this symfuse reads version 1}}
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 2, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @unbound_axis(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      // expected-error @+1 {{'sgraph.define' op leaves the axis 'k' unbound}}
      "sgraph.define"(%value) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @undeclared_axis(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      // expected-error @+1 {{'sgraph.reduce' op names the axis}}
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "j"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @rank_mismatch(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      // expected-error @+1 {{'sgraph.load' op reads 'x', of rank 2, with 1 indices}}
      %value = "sgraph.load"() {tensor = "x", at = ["m"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @type_mismatch(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f16} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      // expected-error @+1 {{'sgraph.load' op gives f32, but 'x' holds f16}}
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @operand_mismatch(%x: tensor<8x31xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{'sgraph.input' op has the type tensor<8x31xf32>, but 'x' is f32[8, 32]}}
  %in = "sgraph.input"(%x) : (tensor<8x31xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @unknown_operator(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            // expected-error @+1 {{'sgraph.map' op has the unknown operator 'plus'; choose one of abs, add}}
            %new = "sgraph.map"(%old, %part) {operator = "plus"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 4, k = 16}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @state_before_its_loop(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            // expected-error @+1 {{'sgraph.carry' op uses the state 'sum' where no loop has computed it}}
            "sgraph.carry"(%old, %old, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 4, k = 16}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @grid_axis_missing_from_store(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      "sgraph.axis"() {name = "n", extent = 2} : () -> ()
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          // expected-error @+1 {{'sgraph.store' op lacks the grid's axis 'n'}}
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m", "n"], tiles = {n = 1, m = 4, k = 16}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @loop_axis_in_grid(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      "sgraph.kernel"() ({
        // expected-error @+1 {{'sgraph.loop' op walks along 'm', which is in the grid}}
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "m"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 4, k = 16}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @bad_tile_size(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      // expected-error @+1 {{'sgraph.kernel' op has the tile size 0 for 'k'; it must be at least 1}}
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 4, k = 0}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @partly_tuned(%x: tensor<8x32xf32>) -> tensor<8xf32> {
  %in = "sgraph.input"(%x) : (tensor<8x32xf32>) -> !sgraph.value
  %out = "sgraph.region"(%in) ({}, {
    "sgraph.program"() ({
      "sgraph.tensor"() {name = "x", shape = [8, 32], element = f32} : () -> ()
      "sgraph.tensor"() {name = "y", shape = [8], element = f32} : () -> ()
      "sgraph.axis"() {name = "m", extent = 8} : () -> ()
      "sgraph.axis"() {name = "k", extent = 32} : () -> ()
      %value = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
      %total = "sgraph.reduce"(%value) {operator = "sum", over = "k"} : (f32) -> f32
      "sgraph.define"(%total) {tensor = "y", axes = ["m"]} : (f32) -> ()
    }) {inputs = ["x"], scalars = [], outputs = ["y"]} : () -> ()
    "sgraph.family"() ({
      // expected-error @+1 {{'sgraph.kernel' op is partly tuned}}
      "sgraph.kernel"() ({
        "sgraph.loop"() ({
          %tile = "sgraph.load"() {tensor = "x", at = ["m", "k"]} : () -> f32
          "sgraph.thread"() ({
            %old = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
            %zero = "sgraph.constant"() {value = 0.0 : f32} : () -> f32
            %part = "sgraph.reduce"(%tile) {operator = "sum", over = "k"} : (f32) -> f32
            %new = "sgraph.map"(%old, %part) {operator = "add"} : (f32, f32) -> f32
            "sgraph.carry"(%old, %zero, %new, %part) : (f32, f32, f32, f32) -> ()
          }) {layout = "rows"} : () -> ()
        }) {axis = "k"} : () -> ()
        "sgraph.thread"() ({
          %last = "sgraph.state"() {name = "sum", at = ["m"]} : () -> f32
          "sgraph.store"(%last) {tensor = "y", axes = ["m"]} : (f32) -> ()
        }) {layout = "rows"} : () -> ()
      }) {grid = ["m"], tiles = {m = 4, k = #sgraph.symbol<"tile_k">}} : () -> ()
    }) {results = ["y"]} : () -> ()
  }) {version = 1, funnel = []} : (!sgraph.value) -> !sgraph.value
  %y = "sgraph.output"(%out) : (!sgraph.value) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @term_outside_a_region() {
  // expected-error @+1 {{'sgraph.constant' op must stand in the body of an 'sgraph.region'}}
  %one = "sgraph.constant"() {value = 1.0 : f32} : () -> f32
  return
}

// -----

func.func @missing_attribute() {
  // expected-error @+1 {{attribute "extent" is expected but not provided}}
  "sgraph.axis"() {name = "m"} : () -> ()
  return
}
