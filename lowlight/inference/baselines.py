"""Baselines that need no training, at standard settings. Each maps (H, W, 3) unsigned integers to uint8."""

from collections.abc import Callable

import numpy as np

from lowlight.config.imports import import_object
from lowlight.config.references import IMAGE_BASELINES
from lowlight.ops.color import rgb_to_grayscale
from lowlight.ops.conversion import to_array, to_tensor

MIDDLE_GRAY = 0.46  # 18% reflectance in sRGB


def apply_identity(image: np.ndarray) -> np.ndarray:
    return to_array(to_tensor(image))


def apply_gamma(image: np.ndarray) -> np.ndarray:
    return to_array(to_tensor(image) ** (1 / 2.2))


def apply_auto_exposure(image: np.ndarray) -> np.ndarray:
    """Apply the global gain that maps the mean luma to `MIDDLE_GRAY`."""
    tensor = to_tensor(image)
    return to_array(tensor * MIDDLE_GRAY / rgb_to_grayscale(tensor).mean().clamp_min(1e-6))


def apply_clahe(image: np.ndarray) -> np.ndarray:
    """Apply OpenCV's CLAHE, at its default settings, to the value channel of HSV."""
    import cv2

    hsv = cv2.cvtColor(apply_identity(image), cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 2] = cv2.createCLAHE().apply(hsv[..., 2])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


BASELINE_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    name: import_object("baseline", import_path) for name, import_path in IMAGE_BASELINES.items()
}
