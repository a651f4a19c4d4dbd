"""IR to IR, one pass a module."""
