#next = affine_map<(d0) -> (d0 + 1)>
#same = affine_map<(d0) -> (d0)>
module {
  func.func private @sqrtf(f32) -> f32
  memref.global "private" constant @taps : memref<3xf32> = dense<[0.25, 0.5, 0.25]>

  func.func @lower_product(%count: i32, %gain: f64, %out: memref<?x4xf64>, %a: memref<?x4xf64>) {
    %n = arith.index_cast %count : i32 to index
    affine.for %r = 0 to %n {
      affine.for %c = 0 to #next(%r) {
        %zero = arith.constant 0.0 : f64
        %total = affine.for %k = 0 to 4 iter_args(%sum = %zero) -> f64 {
          %x = affine.load %a[%r, %k] : memref<?x4xf64>
          %y = affine.load %a[%c, %k] : memref<?x4xf64>
          %product = arith.mulf %x, %y : f64
          %more = arith.addf %sum, %product : f64
          affine.yield %more : f64
        }
        %scaled = arith.mulf %total, %gain : f64
        affine.store %scaled, %out[%r, %c] : memref<?x4xf64>
      }
    }
    return
  }

  func.func @substitute(%lower: memref<5x5xf32>, %x: memref<5xf32>) {
    %rest = memref.alloca() : memref<f32>
    %unset = llvm.mlir.undef : f32
    affine.store %unset, %rest[] : memref<f32>
    affine.for %r = 0 to 5 {
      %given = affine.load %x[%r] : memref<5xf32>
      affine.store %given, %rest[] : memref<f32>
      affine.for %c = 0 to #same(%r) {
        %l = affine.load %lower[%r, %c] : memref<5x5xf32>
        %known = affine.load %x[%c] : memref<5xf32>
        %part = arith.mulf %l, %known : f32
        %old = affine.load %rest[] : memref<f32>
        %new = arith.subf %old, %part : f32
        affine.store %new, %rest[] : memref<f32>
      }
      %left = affine.load %rest[] : memref<f32>
      affine.store %left, %x[%r] : memref<5xf32>
    }
    return
  }

  func.func private @magnitude(%value: f32) -> f32 {
    %square = arith.mulf %value, %value : f32
    %root = func.call @sqrtf(%square) : (f32) -> f32
    return %root : f32
  }

  func.func @blur(%x: memref<?xf32>) -> memref<?xf32> {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?xf32>
    %y = memref.alloc(%n) : memref<?xf32>
    %taps = memref.get_global @taps : memref<3xf32>
    memref.copy %x, %y : memref<?xf32> to memref<?xf32>
    affine.parallel (%i) = (0) to (symbol(%n)) {
      affine.if affine_set<(d0)[s0] : (d0 - 1 >= 0, s0 - d0 - 2 >= 0)>(%i)[%n] {
        affine.for %k = 0 to 3 {
          %tap = affine.load %taps[%k] : memref<3xf32>
          %near = affine.load %x[%i + %k - 1] : memref<?xf32>
          %size = func.call @magnitude(%near) : (f32) -> f32
          %old = affine.load %y[%i] : memref<?xf32>
          %new = math.fma %tap, %size, %old : f32
          affine.store %new, %y[%i] : memref<?xf32>
        }
      }
    }
    return %y : memref<?xf32>
  }

  func.func @halve_a_column(%a: memref<4x3xf32>, %limit: f32) -> index {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %half = arith.constant 0.5 : f32
    %column = memref.subview %a[0, 1] [4, 1] [1, 1] : memref<4x3xf32> to memref<4xf32, strided<[3], offset: 1>>
    %rounds = scf.while (%done = %c0) : (index) -> index {
      %top = scf.for %i = %c0 to %c4 step %c1 iter_args(%best = %limit) -> f32 {
        %x = memref.load %column[%i] : memref<4xf32, strided<[3], offset: 1>>
        %better = arith.maximumf %best, %x : f32
        scf.yield %better : f32
      }
      %again = arith.cmpf ogt, %top, %limit : f32
      scf.condition(%again) %done : index
    } do {
    ^body(%done: index):
      scf.parallel (%i) = (%c0) to (%c4) step (%c1) {
        %x = memref.load %column[%i] : memref<4xf32, strided<[3], offset: 1>>
        %smaller = arith.mulf %x, %half : f32
        memref.store %smaller, %column[%i] : memref<4xf32, strided<[3], offset: 1>>
      }
      %more = arith.addi %done, %c1 : index
      scf.yield %more : index
    }
    return %rounds : index
  }
}
