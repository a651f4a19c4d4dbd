// RUN: irgrad-run %s -i '[1, 2, 3]' --bisect | filecheck %s
// RUN: irgrad-run %s -i '[1, 2, 3]' --reduce %t | filecheck %s
// CHECK: each pass, and the compiled code, agrees with the interpreter

// RUN: not irgrad-run %s -i 3=1 --bisect --interpret 2>&1 | filecheck %s --check-prefix=BOTH
// BOTH: error: --bisect and --reduce cannot go with --interpret or --time

// RUN: not irgrad-run %s -i 3=1 --bisect --target z80 2>&1 | filecheck %s --check-prefix=TARGET
// TARGET: irgrad-run: error: there is no target 'z80'
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = nn.softmax %x {axis = 0} : tensor<?xf32>
  func.return %y : tensor<?xf32>
}
