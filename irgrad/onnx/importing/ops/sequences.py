"""Sequences of tensors. One is a list while its length is known."""
