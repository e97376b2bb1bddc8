"""Decoders from a dataset's files to RGB arrays."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from lowlight.errors import InputError
from lowlight.io.readers import read_rgb

RGB_DECODER = "rgb"
BGR_DECODER = "bgr-960x512"


def read_bgr_rendering(path: Path) -> np.ndarray:
    """Return a frame of SID, SMID or SDSD, stored as 8-bit BGR, as RGB resized bilinearly to 960×512."""
    import cv2

    bgr = read_rgb(path)  # keeps the stored channel order of a `.npy` file
    if bgr.dtype != np.uint8:
        raise InputError(f"{path}: expected an 8-bit array, got {bgr.dtype}")
    return cv2.resize(bgr, (960, 512))[..., ::-1]


DECODERS: dict[str, Callable[[Path], np.ndarray]] = {RGB_DECODER: read_rgb, BGR_DECODER: read_bgr_rendering}


def get_pixel_key(file_digest: str, decoder: str) -> str:
    """Return the identifier of the pixels that `decoder` produces from the file with `file_digest`."""
    return file_digest if decoder == RGB_DECODER else f"{file_digest}-{decoder}"
