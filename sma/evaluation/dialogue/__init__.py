"""Benchmarks of conversation memory."""
