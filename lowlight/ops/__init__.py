"""Tensor operations that models, losses, metrics and data share."""
