"""Enhancing files: `batch` finds photos and videos and writes results, and `enhancement` changes a photo's pixels."""
