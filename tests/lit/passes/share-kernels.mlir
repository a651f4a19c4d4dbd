// RUN: irgrad-opt %s -p 'lower{target=avx2}' | filecheck %s
// RUN: irgrad-opt %s -p 'compile{target=avx2}' | filecheck %s --check-prefix=CODE

// CHECK:       kernel.launch %x {{.*}} offsets = [8]}
// CHECK:       kernel.load {{.*}} {at = i0*32 + i1}
// CHECK:       kernel.launch %x {{.*}} offsets = [16]}
// CHECK:       kernel.load {{.*}} {at = i0*32 + i1}
// CODE:        @kernel0
// CODE-NOT:    @kernel1
func.func @slices(%x: tensor<3x32xf32>) -> (tensor<3x8xf32>, tensor<3x8xf32>) {
  %a = core.slice %x {start = [0, 8]} : tensor<3x8xf32>
  %b = core.slice %x {start = [0, 16]} : tensor<3x8xf32>
  func.return %a, %b : tensor<3x8xf32>, tensor<3x8xf32>
}
