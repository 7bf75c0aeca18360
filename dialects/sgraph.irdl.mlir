// The sgraph dialect: terms over axes, and the families of kernels that compute them.
// docs/dialect.md is its manual.
//
// IRDL has no optional attributes and cannot relate one op to another. The comments name the optional
// attributes, and `symfuse.sgraph.dialect.verify` checks them with everything else. It also asks for the
// operands and results that are optional here only so that version 1 of the format still parses.
// The plugin attaches each op's `traits` when it loads this file.

module {

irdl.dialect @sgraph {
  //===--- Regions ---===//

  // A tensor or scalar on its way into or out of a region. IRDL gives all of a variadic operand one type.
  irdl.type @value {
    irdl.parameters()
  }

  // One line of a region's funnel. A dictionary would sort the stages by name.
  irdl.attribute @count {
    %stage = irdl.base "#builtin.string"
    %count = irdl.base "#builtin.integer"
    irdl.parameters(stage: %stage, count: %count)
  }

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
  // Optional: `version`, `funnel`.
  irdl.operation @region attributes {traits = ["NoTerminator"]} {
    %inputs = irdl.base @sgraph::@value
    %outputs = irdl.base @sgraph::@value
    %source = irdl.region
    %body = irdl.region() with size 1
    irdl.operands(inputs: variadic %inputs)
    irdl.results(outputs: variadic %outputs)
    irdl.regions(source: %source, body: %body)
  }

  // What the source ops give for the next output.
  irdl.operation @source_result {
    %value = irdl.any
    irdl.operands(value: %value)
  }

  // What the region computes. Its tensors are known in the whole region. Optional: `inputs`, `outputs`.
  // It is isolated, as variants and families are, so that `canonicalize` cannot hoist a constant out of it.
  irdl.operation @program attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %body = irdl.region() with size 1
    irdl.regions(body: %body)
  }

  // Another form of one of the program's definitions. Optional: `steps`.
  irdl.operation @variant attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %body = irdl.region() with size 1
    irdl.regions(body: %body)
  }

  // tensor[axes] = value
  irdl.operation @define {
    %value = irdl.any
    %index = irdl.is index
    %tensor = irdl.base "#builtin.string"
    irdl.operands(value: %value, axes: variadic %index)
    irdl.attributes {"tensor" = %tensor}
  }

  //===--- Declarations ---===//

  // A dense, row-major array of the `type`, with an operand for each `?` in it. Optional: `constant`.
  irdl.operation @tensor {
    %index = irdl.is index
    %name = irdl.base "#builtin.string"
    irdl.operands(extents: variadic %index)
    irdl.attributes {"name" = %name}
  }

  // An index that runs over 0 <= i < extent. The extent is the attribute `extent`, or the operand.
  irdl.operation @axis {
    %index = irdl.is index
    %name = irdl.base "#builtin.string"
    irdl.operands(extent: optional %index)
    irdl.results(index: optional %index)
    irdl.attributes {"name" = %name}
  }

  // An extent that is known only at run time, or the number of parts of a split.
  irdl.operation @size {
    %index = irdl.is index
    %name = irdl.base "#builtin.string"
    irdl.results(size: %index)
    irdl.attributes {"name" = %name}
  }

  // Any other run-time scalar.
  irdl.operation @scalar {
    %result = irdl.any
    %name = irdl.base "#builtin.string"
    irdl.results(result: %result)
    irdl.attributes {"name" = %name}
  }

  //===--- Terms that `arith` and `math` lack ---===//

  // Outside its tensor, a load reads zero.
  irdl.operation @load {
    %index = irdl.is index
    %result = irdl.any
    %tensor = irdl.base "#builtin.string"
    irdl.operands(indices: variadic %index)
    irdl.results(result: %result)
    irdl.attributes {"tensor" = %tensor}
  }

  // A value that a loop carries.
  irdl.operation @state {
    %index = irdl.is index
    %result = irdl.any
    %name = irdl.base "#builtin.string"
    irdl.operands(indices: variadic %index)
    irdl.results(result: %result)
    irdl.attributes {"name" = %name}
  }

  // Any entry of the table of reductions. It binds the axis.
  irdl.operation @reduce {
    %body = irdl.any
    %index = irdl.is index
    %result = irdl.any
    %operator = irdl.base "#builtin.string"
    irdl.operands(body: %body, axis: optional %index)
    irdl.results(result: %result)
    irdl.attributes {"operator" = %operator}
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

  irdl.operation @cast {
    %operand = irdl.any
    %result = irdl.any
    irdl.operands(operand: %operand)
    irdl.results(result: %result)
  }

  // `arith.constant` takes no unsigned type.
  irdl.operation @constant {
    %result = irdl.any
    %value = irdl.any
    irdl.results(result: %result)
    irdl.attributes {"value" = %value}
  }

  //===--- Families ---===//
  // The generic syntax prints an op's attributes after its body. So what a reader needs first is an operand,
  // or an op at the top of the body.

  // Kernels that compute some of the program's tensors for every choice of sizes. Optional: `results`, `steps`.
  irdl.operation @family attributes {traits = ["NoTerminator", "IsIsolatedFromAbove"]} {
    %body = irdl.region() with size 1
    irdl.regions(body: %body)
  }

  // The run-time sizes for which a tuned family is the one to run.
  irdl.operation @when {
    %condition = irdl.is i1
    irdl.operands(condition: %condition)
  }

  // One dispatch. Its body is what a block does with its tile of each axis of the grid.
  irdl.operation @kernel attributes {traits = ["NoTerminator"]} {
    %index = irdl.is index
    %body = irdl.region() with size 1
    irdl.operands(grid: variadic %index)
    irdl.regions(body: %body)
  }

  // What tuning chose. Optional: `options`, `parts`, `predicted_seconds`, `measured_seconds`.
  irdl.operation @schedule {
    %layout = irdl.base "#builtin.string"
    %tiles = irdl.base "#builtin.dictionary"
    irdl.attributes {"layout" = %layout, "tiles" = %tiles}
  }

  // The loop over `axis` is shared out over the grid's axis `part`.
  irdl.operation @split {
    %index = irdl.is index
    irdl.operands(axis: %index, part: %index)
  }

  // state[axes] = value, before the loop that updates the state.
  irdl.operation @init {
    %value = irdl.any
    %index = irdl.is index
    %state = irdl.base "#builtin.string"
    irdl.operands(value: %value, axes: variadic %index)
    irdl.attributes {"state" = %state}
  }

  // A block's walk along an axis, one tile at a time. Its states may differ in type, so they cannot be
  // variadic operands and results as those of `scf.for` are.
  irdl.operation @loop attributes {traits = ["NoTerminator"]} {
    %index = irdl.is index
    %body = irdl.region() with size 1
    irdl.operands(axis: optional %index)
    irdl.regions(body: %body)
  }

  // A start and a stop. Outside start <= i < stop, the loop's indices change no state.
  irdl.operation @window {
    %index = irdl.is index
    irdl.operands(ends: variadic %index)
  }

  // The state's value in the next step.
  irdl.operation @update {
    %value = irdl.any
    %state = irdl.base "#builtin.string"
    irdl.operands(value: %value)
    irdl.attributes {"state" = %state}
  }

  // Terms that are only proved, and never computed.
  irdl.operation @invariants attributes {traits = ["NoTerminator"]} {
    %body = irdl.region() with size 1
    irdl.regions(body: %body)
  }

  // The state's value, with its reductions over the indices that the loop has seen.
  irdl.operation @invariant {
    %value = irdl.any
    %state = irdl.base "#builtin.string"
    irdl.operands(value: %value)
    irdl.attributes {"state" = %state}
  }

  // Writes the block's tile of tensor[axes].
  irdl.operation @store {
    %value = irdl.any
    %index = irdl.is index
    %tensor = irdl.base "#builtin.string"
    irdl.operands(value: %value, axes: variadic %index)
    irdl.attributes {"tensor" = %tensor}
  }

  // Why a family equals the source. Optional: `rules`, `assumptions`, `error`.
  irdl.operation @proof attributes {traits = ["NoTerminator"]} {
    %obligations = irdl.region() with size 1
    irdl.regions(obligations: %obligations)
  }

  irdl.operation @obligation {
    %claim = irdl.base "#builtin.string"
    %method = irdl.base "#builtin.string"
    irdl.attributes {"claim" = %claim, "method" = %method}
  }
}

// What only version 1 has: `symfuse.sgraph.dialect.version1` reads it. It needs a symbol table of its own,
// because three of its attributes have the names of ops.
module {
  irdl.dialect @sgraph {
    irdl.attribute @size {
      %name = irdl.base "#builtin.string"
      irdl.parameters(name: %name)
    }

    irdl.attribute @scalar {
      %name = irdl.base "#builtin.string"
      %type = irdl.any
      irdl.parameters(name: %name, type: %type)
    }

    irdl.attribute @split {
      %axis = irdl.base "#builtin.string"
      %part = irdl.base "#builtin.string"
      irdl.parameters(axis: %axis, part: %part)
    }

    irdl.attribute @symbol {
      %name = irdl.base "#builtin.string"
      irdl.parameters(name: %name)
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

    irdl.attribute @operand {
      irdl.parameters()
    }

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

    irdl.operation @thread attributes {traits = ["NoTerminator"]} {
      %layout = irdl.any
      %body = irdl.region() with size 1
      irdl.attributes {"layout" = %layout}
      irdl.regions(body: %body)
    }

    irdl.operation @carry {
      %state = irdl.any
      %initial = irdl.any
      %update = irdl.any
      %meaning = irdl.any
      irdl.operands(state: %state, initial: %initial, update: %update, meaning: %meaning)
    }
  }
}

}
