// RUN: irgrad-opt %s --mlir-print-debuginfo -o %t
// RUN: filecheck %s --input-file %t
// RUN: irgrad-opt %t --mlir-print-debuginfo --mlir-print-op-generic \
// RUN:   | irgrad-opt --mlir-print-debuginfo | diff - %t

func.func @f(%x: tensor<f32>) {
  // CHECK: core.exp {{.*}} loc("{{.*}}locations.mlir":8:3)
  %0 = core.exp %x : tensor<f32>
  // CHECK: core.sin {{.*}} loc("my \22model\22.py":12:5)
  %1 = core.sin %x : tensor<f32> loc("my \"model\".py":12:5)
  // CHECK: core.cos {{.*}} loc(unknown)
  %2 = core.cos %x : tensor<f32> loc(unknown)
  func.return
}
