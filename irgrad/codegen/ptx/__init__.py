"""The code generator for NVIDIA GPUs."""
