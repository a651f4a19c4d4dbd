"""Runs a module: the pipelines, the reference interpreter, the compile driver and its cache."""
