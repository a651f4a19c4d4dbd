// RUN: irgrad-opt %s -p decompose | filecheck %s
// RUN: irgrad-opt %s -p decompose --mlir-print-debuginfo | filecheck %s --check-prefix=LOC

// The new ops have the role and the location of the one that they replace.
// CHECK-LABEL: func.func @relu
// CHECK-NEXT:    %[[ZERO:.+]] = core.full {value = 0.0, role = "backward"}
// CHECK-NEXT:    %[[OFF:.+]] = core.less_equal %x, %[[ZERO]] {role = "backward"}
// CHECK:         %y = core.where %[[OFF]], %{{.+}}, %x {role = "backward"}
// LOC:           core.less_equal {{.*}} loc("model.py":3:7)
func.func @relu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.relu %x {role = "backward"} : tensor<4xf32> loc("model.py":3:7)
  func.return %y : tensor<4xf32>
}

// The largest logit is taken away first, so that exp cannot overflow.
// CHECK-LABEL: func.func @softmax
// CHECK:         core.reduce_max %x {axes = [1]}
// CHECK:         %[[SHIFTED:.+]] = core.subtract %x
// CHECK-NEXT:    %[[WEIGHTS:.+]] = core.exp %[[SHIFTED]]
// CHECK:         %y = core.multiply %[[WEIGHTS]]
func.func @softmax(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<?x3xf32>
  func.return %y : tensor<?x3xf32>
}

// CHECK-LABEL: func.func @labels_are_checked
// CHECK:         core.check_index %labels
func.func @labels_are_checked(%x: tensor<2x3xf32>, %labels: tensor<2xi64>) -> tensor<2xf32> {
  %y = nn.cross_entropy %x, %labels : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @padding_never_wins
// CHECK-NEXT:    %[[PADDED:.+]] = core.pad %x {start = [1], fill = -inf} : tensor<6xf32>
// CHECK-NEXT:    %[[WINDOWS:.+]] = core.windows %[[PADDED]]
// CHECK-NEXT:    %y = core.reduce_max %[[WINDOWS]] {axes = [1]}
func.func @padding_never_wins(%x: tensor<4xf32>) -> tensor<3xf32> {
  %y = nn.max_pool %x {window = [2], stride = [2], low = [1], high = [1], dilation = [1]}
      : tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: func.func @core_ops_and_calls_stay
// CHECK-NEXT:    %y = func.call @relu(%x)
// CHECK-NEXT:    %z = core.tanh %y
// CHECK-NEXT:    func.return %z
func.func @core_ops_and_calls_stay(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = func.call @relu(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = core.tanh %y : tensor<4xf32>
  func.return %z : tensor<4xf32>
}

// Half precision is computed in float32. A composite rounds only once, and a view needs no cast.
// CHECK-LABEL: func.func @half_precision
// CHECK-NEXT:    %t = core.transpose %x {perm = [1, 0]} : tensor<3x2xbf16>
// CHECK-NEXT:    %[[WIDE:.+]] = core.cast %t : tensor<3x2xf32>
// CHECK-NOT:     bf16
// CHECK:         %[[Y:.+]] = core.multiply {{.*}} : tensor<3x2xf32>
// CHECK-NEXT:    %y = core.cast %[[Y]] : tensor<3x2xbf16>
func.func @half_precision(%x: tensor<2x3xbf16>) -> tensor<3x2xbf16> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<3x2xbf16>
  %y = nn.softmax %t {axis = 1} : tensor<3x2xbf16>
  func.return %y : tensor<3x2xbf16>
}
