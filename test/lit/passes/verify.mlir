// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-rewrite,sgraph-generate{device=h100},sgraph-prune{keep=1},sgraph-verify)' \
// RUN:   | FileCheck %s

// CHECK: "sgraph.proof"
// CHECK: claim = "tiles of any size hold each index of k512 once", method = "Z3"
// CHECK: claim = "y0: equals the source", method = "normal form"
// CHECK: claim = "y0: each divisor is nonzero
// CHECK: method = "e-graph, each rule proved by Z3"
// CHECK: rules = [{{.*}}"hoist-divisor"
