"""Applying a model or a baseline to arrays, tensors and photo files."""
