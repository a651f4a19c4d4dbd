"""The differential fuzzer. docs/testing.md says how to run it."""
