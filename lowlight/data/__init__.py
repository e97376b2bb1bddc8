"""Datasets: discovery, pairing, splits and training batches."""
