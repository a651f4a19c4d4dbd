"""The high-level API: `Model`, `summary` and `flops`."""
