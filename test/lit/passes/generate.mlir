// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-generate{device=h100})' | FileCheck %s

// Sizes are symbols. With no sgraph-rewrite before, the fastest family still walks the rows twice.
// CHECK: "sgraph.family"
// CHECK: "sgraph.loop"
// CHECK-NOT: "sgraph.family"
// CHECK: "sgraph.loop"
// CHECK: tiles = {i0 = #sgraph.symbol
// CHECK: #sgraph.count<"generated"
