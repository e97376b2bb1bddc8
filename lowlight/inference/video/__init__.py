"""Enhancing video files: `smoothing` chooses the tone of each frame, and `enhancement` applies it."""
