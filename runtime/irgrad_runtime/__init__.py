"""Loads and calls compiled code. It needs NumPy and llvmlite, and nothing of the compiler."""
