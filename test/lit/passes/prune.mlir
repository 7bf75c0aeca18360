// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-generate{device=h100},sgraph-prune{keep=1})' \
// RUN:   | FileCheck %s

// CHECK: "sgraph.family"
// CHECK-NOT: "sgraph.family"
// CHECK: #sgraph.count<"dropped by
// CHECK-SAME: #sgraph.count<"kept", 1 : i64>
