// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-generate,sgraph-prune{keep=2},sgraph-tune)' \
// RUN:   | FileCheck %s

// CHECK: "sgraph.family"
// CHECK: predicted_seconds = {{.*}} tiles = {i0 = {{[0-9]+}} : i64
// CHECK-NOT: "sgraph.family"
// CHECK: #sgraph.count<"schedules: space"
