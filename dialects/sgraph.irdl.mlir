// The sgraph dialect: terms over named axes, and the families of kernels that compute them.
// docs/dialect.md is its manual.
//
// IRDL has no optional attributes and cannot relate one op to another. The comments name the optional
// attributes, and `symfuse.sgraph.dialect.verify` checks them with everything else.
// The plugin attaches each op's `traits` when it loads this file.

irdl.dialect @sgraph {
  //===--- Types ---===//

  // A tensor or scalar on its way into or out of a region. IRDL gives all of a variadic operand one type.
  irdl.type @value {
    irdl.parameters()
  }

  //===--- Index expressions: an integer, the name of an axis, or one of these ---===//

  // An extent that is known only at run time, or the number of parts of a split.
  irdl.attribute @size {
    %name = irdl.base "#builtin.string"
    irdl.parameters(name: %name)
  }

  // Any other run-time scalar.
  irdl.attribute @scalar {
    %name = irdl.base "#builtin.string"
    %type = irdl.any
    irdl.parameters(name: %name, type: %type)
  }

  irdl.attribute @add {
    %operands = irdl.base "#builtin.array"
    irdl.parameters(operands: %operands)
  }

  irdl.attribute @mul {
    %operands = irdl.base "#builtin.array"
    irdl.parameters(operands: %operands)
  }

  irdl.attribute @floordiv {
    %operands = irdl.base "#builtin.array"
    irdl.parameters(operands: %operands)
  }

  irdl.attribute @mod {
    %operands = irdl.base "#builtin.array"
    irdl.parameters(operands: %operands)
  }

  // The op's next operand: an index that is computed by other ops, as a gather's is.
  irdl.attribute @operand {
    irdl.parameters()
  }

  //===--- Other attributes ---===//

  // A tile size, a number of parts or a thread layout that tuning has yet to choose.
  irdl.attribute @symbol {
    %name = irdl.base "#builtin.string"
    irdl.parameters(name: %name)
  }

  // A loop's axis, and the axis of the grid that it is shared out over.
  irdl.attribute @split {
    %axis = irdl.base "#builtin.string"
    %part = irdl.base "#builtin.string"
    irdl.parameters(axis: %axis, part: %part)
  }

  // One line of a region's funnel.
  irdl.attribute @count {
    %stage = irdl.base "#builtin.string"
    %count = irdl.base "#builtin.integer"
    irdl.parameters(stage: %stage, count: %count)
  }

  //===--- Regions ---===//

  irdl.operation @input {
    %value = irdl.any
    %handle = irdl.base @sgraph::@value
    irdl.operands(value: %value)
    irdl.results(handle: %handle)
  }

  irdl.operation @output {
    %handle = irdl.base @sgraph::@value
    %value = irdl.any
    irdl.operands(handle: %handle)
    irdl.results(value: %value)
  }

  // A piece of the source. Its operands are the program's inputs, then its scalars. `source` has the
  // original ops or nothing; `body` has a program, then variants, then families.
  irdl.operation @region attributes {traits = ["NoTerminator"]} {
    %inputs = irdl.base @sgraph::@value
    %outputs = irdl.base @sgraph::@value
    %version = irdl.base "#builtin.integer"
    %funnel = irdl.base "#builtin.array"
    %source = irdl.region
    %body = irdl.region() with size 1
    irdl.operands(inputs: variadic %inputs)
    irdl.results(outputs: variadic %outputs)
    irdl.attributes {"version" = %version, "funnel" = %funnel}
    irdl.regions(source: %source, body: %body)
  }

  // What the source ops give for the next output.
  irdl.operation @source_result {
    %value = irdl.any
    irdl.operands(value: %value)
  }

  // What the region computes. Its declarations hold in the whole region.
  irdl.operation @program attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %inputs = irdl.base "#builtin.array"
    %scalars = irdl.base "#builtin.array"
    %outputs = irdl.base "#builtin.array"
    %body = irdl.region() with size 1
    irdl.attributes {"inputs" = %inputs, "scalars" = %scalars, "outputs" = %outputs}
    irdl.regions(body: %body)
  }

  // Another form of one of the program's definitions.
  irdl.operation @variant attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %body = irdl.region() with size 1
    irdl.regions(body: %body)
  }

  // An index that runs over 0 <= i < extent.
  irdl.operation @axis {
    %computed = irdl.is index
    %name = irdl.base "#builtin.string"
    %extent = irdl.any
    irdl.operands(computed: variadic %computed)
    irdl.attributes {"name" = %name, "extent" = %extent}
  }

  // A dense, row-major array. Optional: `constant`.
  irdl.operation @tensor {
    %computed = irdl.is index
    %name = irdl.base "#builtin.string"
    %shape = irdl.base "#builtin.array"
    %element = irdl.any
    irdl.operands(computed: variadic %computed)
    irdl.attributes {"name" = %name, "shape" = %shape, "element" = %element}
  }

  // tensor[axes] = value
  irdl.operation @define {
    %value = irdl.any
    %tensor = irdl.base "#builtin.string"
    %axes = irdl.base "#builtin.array"
    irdl.operands(value: %value)
    irdl.attributes {"tensor" = %tensor, "axes" = %axes}
  }

  //===--- Terms: one value at each point of their free axes ---===//

  irdl.operation @constant {
    %result = irdl.any
    %value = irdl.any
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // A run-time scalar that is not an index.
  irdl.operation @argument {
    %result = irdl.any
    %name = irdl.base "#builtin.string"
    irdl.results(result: %result)
    irdl.attributes {"name" = %name}
  }

  irdl.operation @index {
    %result = irdl.is index
    %value = irdl.any
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  // Outside its tensor, a load reads zero.
  irdl.operation @load {
    %computed = irdl.is index
    %result = irdl.any
    %tensor = irdl.base "#builtin.string"
    %at = irdl.base "#builtin.array"
    irdl.operands(computed: variadic %computed)
    irdl.results(result: %result)
    irdl.attributes {"tensor" = %tensor, "at" = %at}
  }

  // A value that a loop carries.
  irdl.operation @state {
    %computed = irdl.is index
    %result = irdl.any
    %name = irdl.base "#builtin.string"
    %at = irdl.base "#builtin.array"
    irdl.operands(computed: variadic %computed)
    irdl.results(result: %result)
    irdl.attributes {"name" = %name, "at" = %at}
  }

  irdl.operation @cast {
    %operand = irdl.any
    %result = irdl.any
    irdl.operands(operand: %operand)
    irdl.results(result: %result)
  }

  // Any entry of the operator table. The first operand stands apart because that of `select` is an i1.
  irdl.operation @map {
    %first = irdl.any
    %rest = irdl.any
    %result = irdl.any
    %operator = irdl.base "#builtin.string"
    irdl.operands(first: %first, rest: variadic %rest)
    irdl.results(result: %result)
    irdl.attributes {"operator" = %operator}
  }

  // Any entry of the table of reductions. It binds the axis `over`.
  irdl.operation @reduce {
    %body = irdl.any
    %result = irdl.any
    %operator = irdl.base "#builtin.string"
    %over = irdl.base "#builtin.string"
    irdl.operands(body: %body)
    irdl.results(result: %result)
    irdl.attributes {"operator" = %operator, "over" = %over}
  }

  //===--- Families: the kernel, block and thread levels ---===//

  // Kernels that compute `results` for every choice of sizes.
  irdl.operation @family attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %results = irdl.base "#builtin.array"
    %body = irdl.region() with size 1
    irdl.attributes {"results" = %results}
    irdl.regions(body: %body)
  }

  // The run-time sizes for which a tuned family is the one to run.
  irdl.operation @when {
    %condition = irdl.is i1
    irdl.operands(condition: %condition)
  }

  // One dispatch; its body is what one block does.
  // Optional: `split`, `parts`, `options`, `predicted_seconds`, `measured_seconds`.
  irdl.operation @kernel attributes {traits = ["NoTerminator"]} {
    %grid = irdl.base "#builtin.array"
    %tiles = irdl.base "#builtin.dictionary"
    %body = irdl.region() with size 1
    irdl.attributes {"grid" = %grid, "tiles" = %tiles}
    irdl.regions(body: %body)
  }

  // A block's walk along an axis, one tile at a time.
  irdl.operation @loop attributes {traits = ["NoTerminator"]} {
    %axis = irdl.base "#builtin.string"
    %body = irdl.region() with size 1
    irdl.attributes {"axis" = %axis}
    irdl.regions(body: %body)
  }

  // Outside start <= i < stop, the loop's indices change no state.
  irdl.operation @window {
    %computed = irdl.is index
    %range = irdl.base "#builtin.array"
    irdl.operands(computed: variadic %computed)
    irdl.attributes {"range" = %range}
  }

  // What a block's threads or vector lanes compute in registers.
  irdl.operation @thread attributes {traits = ["NoTerminator"]} {
    %layout = irdl.any
    %body = irdl.region() with size 1
    irdl.attributes {"layout" = %layout}
    irdl.regions(body: %body)
  }

  // `state` starts as `initial` and becomes `update` at each step. `meaning` is the loop's invariant.
  irdl.operation @carry {
    %state = irdl.any
    %initial = irdl.any
    %update = irdl.any
    %meaning = irdl.any
    irdl.operands(state: %state, initial: %initial, update: %update, meaning: %meaning)
  }

  // Writes the block's tile of tensor[axes].
  irdl.operation @store {
    %value = irdl.any
    %tensor = irdl.base "#builtin.string"
    %axes = irdl.base "#builtin.array"
    irdl.operands(value: %value)
    irdl.attributes {"tensor" = %tensor, "axes" = %axes}
  }

  // Why a family equals the source.
  irdl.operation @proof attributes {traits = ["NoTerminator"]} {
    %rules = irdl.base "#builtin.array"
    %assumptions = irdl.base "#builtin.array"
    %error = irdl.base "#builtin.float"
    %obligations = irdl.region() with size 1
    irdl.attributes {"rules" = %rules, "assumptions" = %assumptions, "error" = %error}
    irdl.regions(obligations: %obligations)
  }

  irdl.operation @obligation {
    %claim = irdl.base "#builtin.string"
    %method = irdl.base "#builtin.string"
    irdl.attributes {"claim" = %claim, "method" = %method}
  }
}
