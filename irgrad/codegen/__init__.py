"""Kernels to LLVM IR. What every target shares is here, and each target has a package."""
