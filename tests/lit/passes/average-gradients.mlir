// RUN: irgrad-opt %s -p 'average-gradients{func=buckets results=1,2,3 ranks=2 group=1 bucket=64 last=8}' | filecheck %s --check-prefix=BUCKETS
// RUN: irgrad-opt %s -p 'average-gradients{func=dtypes ranks=4}' | filecheck %s --check-prefix=DTYPES
// RUN: not irgrad-opt %s -p 'average-gradients{func=open ranks=2}' 2>&1 | filecheck %s --check-prefix=OPEN
// RUN: not irgrad-opt %s -p 'average-gradients{func=dtypes ranks=0}' 2>&1 | filecheck %s --check-prefix=RANKS

// The later gradients share a bucket, which goes first. The loss stays as it is.
// BUCKETS-LABEL: func.func @buckets
// BUCKETS:       %[[PACKED:.+]] = core.concat {{.*}} : tensor<9xf32>
// BUCKETS-NEXT:  %[[SUM:.+]] = dist.all_reduce %[[PACKED]] {group = 1, role = "backward"}
// BUCKETS:       core.slice %[[SUM]] {start = [0]
// BUCKETS:       core.full {{.*}}0.5
// BUCKETS:       core.slice %[[SUM]] {start = [6]
// BUCKETS:       dist.all_reduce {{.*}} : tensor<2xf32>
// BUCKETS:       func.return %loss,
func.func @buckets(%loss: tensor<f32>, %first: tensor<2xf32>, %second: tensor<2x3xf32>, %third: tensor<3xf32>) -> (tensor<f32>, tensor<2xf32>, tensor<2x3xf32>, tensor<3xf32>) {
  func.return %loss, %first, %second, %third : tensor<f32>, tensor<2xf32>, tensor<2x3xf32>, tensor<3xf32>
}

// Half precision travels with float32, and float64 apart.
// DTYPES-LABEL: func.func @dtypes
// DTYPES:       dist.all_reduce {{.*}} : tensor<4xf64>
// DTYPES:       dist.all_reduce {{.*}} : tensor<5xf32>
// DTYPES-NOT:   dist.all_reduce
// DTYPES:       func.return {{.*}} : tensor<2xf16>, tensor<3xf32>, tensor<4xf64>
func.func @dtypes(%half: tensor<2xf16>, %single: tensor<3xf32>, %double: tensor<4xf64>) -> (tensor<2xf16>, tensor<3xf32>, tensor<4xf64>) {
  func.return %half, %single, %double : tensor<2xf16>, tensor<3xf32>, tensor<4xf64>
}

// OPEN: a gradient must be floats of a known shape
// RANKS: needs at least one rank
func.func @open(%x: tensor<?xf32>) -> tensor<?xf32> {
  func.return %x : tensor<?xf32>
}
