"""Grouping of images that show the same scene."""

import math

import numpy as np

# The minimum fingerprint correlation within a scene. Repeated shots reach 0.95; unrelated ones rarely exceed 0.25.
SCENE_SIMILARITY_THRESHOLD = 0.3


def compute_scene_fingerprint(pixels: np.ndarray) -> np.ndarray:
    """Return the coarse local contrast of (H, W, 3) `pixels` as a float32 (1024,) vector of norm at most 1.

    The vector is nearly invariant to exposure, but not to viewpoint. Its norm is 1 unless the image is nearly uniform.
    """
    import cv2

    thumbnail = cv2.resize(pixels.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA).mean(2)
    log_levels = np.log(thumbnail + 0.1 * thumbnail.mean() + 1e-6)
    # Compressing the contrast prevents one strong edge from dominating the correlation.
    local_contrast = np.tanh(8 * (log_levels - cv2.blur(log_levels, (5, 5)))).ravel()
    return local_contrast / max(float(np.linalg.norm(local_contrast)), 1e-2)


def group_scenes(fingerprints: np.ndarray) -> list[int]:
    """Return, for each row of (N, 1024) `fingerprints`, the lowest index in its connected component."""
    from scipy import sparse

    blocks = np.array_split(fingerprints, math.ceil(len(fingerprints) / 1024))
    adjacency = sparse.vstack(
        [sparse.csr_array(block @ fingerprints.T > SCENE_SIMILARITY_THRESHOLD) for block in blocks]
    )
    _, labels = sparse.csgraph.connected_components(adjacency, directed=False)
    return np.unique(labels, return_index=True)[1][labels].tolist()
