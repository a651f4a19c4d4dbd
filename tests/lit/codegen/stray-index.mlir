// A hand-written kernel that leaves its buffer is an error, and never reaches native code.
// RUN: not irgrad-run %s --input '[1, 2, 3, 4]' 2>&1 | filecheck %s

// CHECK: stray-index.mlir:6:{{.*}} error: {{.*}}a store leaves a result of 4 elements
func.func @stray(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = kernel.launch %x {space = [4]} : tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>, %out: tensor<4xf32>):
    %element = kernel.load %in {at = i0} : f32
    kernel.store %out, %element {at = i0*100000000}
    kernel.yield
  }
  func.return %y : tensor<4xf32>
}
