"""The command-line tools: `irgrad-opt`, `irgrad-translate` and `irgrad-run`."""
