"""Inputs to vectors: frozen encoders, and trainable networks that may follow them."""
