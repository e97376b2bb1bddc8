import numpy as np
import pytest
import timm
from scipy import ndimage
from skimage.metrics import structural_similarity
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.hvi import rgb_to_hvi
from lowlight.losses.dual_space import DualSpaceLoss
from lowlight.ops import vgg

TERM_WEIGHTS = {"l1": 1, "edge": 50, "perceptual": 0.01, "ssim": 0.5}
# SSIM's variances are differences of nearly equal float32 terms, and VGG accumulates rounding over ten layers.
RELATIVE_TOLERANCES = {"l1": 1e-5, "edge": 1e-4, "perceptual": 1e-3, "ssim": 1e-3}


def apply_gaussian_blur(image):
    kernel = np.array([0.05, 0.25, 0.4, 0.25, 0.05])
    return ndimage.convolve(image, np.outer(kernel, kernel)[None], mode="nearest")


def compute_laplacian(image):
    upsampled = np.zeros_like(image)
    upsampled[:, ::2, ::2] = 4 * apply_gaussian_blur(image)[:, ::2, ::2]
    return image - apply_gaussian_blur(upsampled)


def compute_reference_terms(vgg_features, outputs, targets):
    mean_and_std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    normalized_outputs = normalize((outputs + 1) / 2, *mean_and_std)
    normalized_targets = normalize((targets + 1) / 2, *mean_and_std)
    stage_losses = [
        F.mse_loss(vgg_features[:end](normalized_outputs), vgg_features[:end](normalized_targets)).item()
        for end in (3, 8, 15, 22)
    ]
    output = outputs[0].double().numpy()
    target = targets[0].double().numpy()
    ssim = structural_similarity(
        output, target, channel_axis=0, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    return {
        "l1": np.abs(output - target).mean(),
        "edge": np.square(compute_laplacian(output) - compute_laplacian(target)).mean(),
        "perceptual": sum(stage_losses),
        "ssim": 1 - ssim,
    }


def test_terms_match_reference_implementations():
    vgg_features = timm.create_model("vgg16", checkpoint_path=vgg.download_weights("vgg16")).features
    vgg_features.requires_grad_(False)
    targets = load_sample_image("astronaut")[..., 100:148, 200:248]
    outputs = simulate_low_light(targets, 1)
    srgb_terms = compute_reference_terms(vgg_features, outputs, targets)
    hvi_terms = compute_reference_terms(vgg_features, rgb_to_hvi(outputs, 3), rgb_to_hvi(targets, 3))
    actual = DualSpaceLoss(TERM_WEIGHTS, hvi_weight=0.7)(outputs, targets, 3)
    for name, weight in TERM_WEIGHTS.items():
        expected = weight * (srgb_terms[name] + 0.7 * hvi_terms[name])
        assert actual[name].item() == pytest.approx(expected, rel=RELATIVE_TOLERANCES[name]), name
