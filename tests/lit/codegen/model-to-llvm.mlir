// One pipeline takes a model to its gradient's LLVM IR.
// RUN: irgrad-opt %s -p 'autodiff{func=loss wrt=w,b},prune{func=loss_grad keep=1,2},compile{func=loss_grad target=avx2}' | filecheck %s

// CHECK-NOT:   func.func @layer
// CHECK-LABEL: func.func @loss_grad
// CHECK:       kernel.launch {{.*}} tile =
// CHECK:       core.tanh
// CHECK:       kernel.code
// CHECK-NEXT:  target triple = {{.*}}x86_64
// CHECK:       call <8 x float> @llvm.fmuladd.v8f32
// CHECK:       define i64 @step(ptr %runtime, ptr %buffers)
// CHECK-NOT:   declare {{.*}}gemm

func.func @layer(%x: tensor<?x20xf32>) -> tensor<?x16xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<20x16xf32>
  %b = builtin.parameter {parameter_name = "b"} : tensor<16xf32>
  %rows = core.dim %x {axis = 0} : tensor<i64>
  %product = core.matmul %x, %w : tensor<?x16xf32>
  %biases = core.broadcast %b, %rows : tensor<?x16xf32>
  %sum = core.add %product, %biases : tensor<?x16xf32>
  %y = core.tanh %sum : tensor<?x16xf32>
  func.return %y : tensor<?x16xf32>
}

func.func @loss(%x: tensor<?x20xf32>, %labels: tensor<?xi64>) -> tensor<f32> {
  %logits = func.call @layer(%x) : (tensor<?x20xf32>) -> tensor<?x16xf32>
  %each = nn.cross_entropy %logits, %labels : tensor<?xf32>
  %total = core.reduce_sum %each {axes = [0]} : tensor<f32>
  func.return %total : tensor<f32>
}
