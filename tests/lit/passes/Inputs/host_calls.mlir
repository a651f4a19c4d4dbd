func.func @f(%x: tensor<4xf32>) -> (tensor<?xf32>, tensor<4xf32>) {
  %some = core.call_host %x {callee = "pick"} : tensor<?xf32>
  %y = core.exp %some : tensor<?xf32>
  %z = dist.all_reduce %x : tensor<4xf32>
  func.return %y, %z : tensor<?xf32>, tensor<4xf32>
}
