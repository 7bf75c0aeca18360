// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-rewrite)' | FileCheck %s

// The division comes after the sum.
// CHECK: "sgraph.variant"
// CHECK: %[[DOT:.*]] = "sgraph.reduce"
// CHECK: %[[NORM:.*]] = "sgraph.map"({{.*}}) {operator = "sqrt"}
// CHECK: %[[Y:.*]] = "sgraph.map"(%[[DOT]], %[[NORM]]) {operator = "div"}
// CHECK: "sgraph.define"(%[[Y]])
