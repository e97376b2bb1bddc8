"""Video files, through PyAV: `reader` decodes and validates, and `writer` encodes and copies the other streams."""
