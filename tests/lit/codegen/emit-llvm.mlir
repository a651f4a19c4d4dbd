// RUN: irgrad-opt %s -p 'lower{target=avx512},emit-llvm{target=avx512}' | filecheck %s

// The exponential is inline arithmetic on vectors, and the tail of the axis is masked.
// CHECK-LABEL: func.func @vector_math
// CHECK:       define internal void @kernel0(ptr %arguments, i64 %task)
// CHECK:       @llvm.masked.load.v16f32.p0
// CHECK-NOT:   @llvm.exp
// CHECK:       @llvm.fma.v16f32
// CHECK:       @llvm.masked.store.v16f32.p0
// CHECK:       define i64 @step(ptr %runtime, ptr %buffers)
func.func @vector_math(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = core.exp %x : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @equal_kernels_compile_once
// CHECK:       define internal void @kernel0
// CHECK-NOT:   define internal
// CHECK:       call void {{.*}} ptr @kernel0,
// CHECK:       call void {{.*}} ptr @kernel0,
func.func @equal_kernels_compile_once(%x: tensor<4x16xf32>, %w: tensor<16x16xf32>) -> tensor<4x16xf32> {
  %a = core.matmul %x, %w : tensor<4x16xf32>
  %b = core.matmul %a, %w : tensor<4x16xf32>
  func.return %b : tensor<4x16xf32>
}

// The step returns the number of the launch that met a bad index.
// CHECK-LABEL: func.func @checked
// CHECK:       icmp uge <16 x i64>
// CHECK:       cmpxchg
// CHECK:       define i64 @step
// CHECK:       ret i64 1
// CHECK:       ret i64 0
func.func @checked(%table: tensor<9xf32>, %rows: tensor<32xi64>) -> tensor<32xf32> {
  %y = core.gather %table, %rows : tensor<32xf32>
  func.return %y : tensor<32xf32>
}
