"""Eager mode: calls join a pending trace, which runs when a value is needed."""
