"""Tensor work that knows nothing of pools or Lightning."""
