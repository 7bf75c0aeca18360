// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-superoptimize{device=h100})' | FileCheck %s
// RUN: symfuse opt %S/Inputs/normalized_projection.mlir \
// RUN:   --pass-pipeline='builtin.module(sgraph-import,sgraph-generate,sgraph-prune{keep=1},sgraph-tune,sgraph-lower)' \
// RUN:   2>&1 | FileCheck %s --check-prefix=UNPROVED

// CHECK: stream.executable private @[[KERNEL:sgraph_[0-9a-f]+]]
// CHECK: func.func @main
// CHECK-NOT: linalg.
// CHECK: flow.dispatch @[[KERNEL]]
// CHECK-NOT: flow.dispatch

// A kernel with no proof is never emitted.
// UNPROVED: remark: left to IREE: a family has no proof
// UNPROVED-NOT: stream.executable
// UNPROVED: linalg.matmul
