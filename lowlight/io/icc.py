"""Color spaces as ICC profiles. Models work in sRGB, so pixels are converted to it and back."""

import io
import re
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageCms

from lowlight.errors import InputError

BAND_PIXELS = 2**20
CMS_FLAGS_NOOPTIMIZE = ImageCms.Flags.NOOPTIMIZE  # the optimized lookup table is too coarse for shadows
# CIE xy of white, red, green and blue, by ITU-T H.273 code. Code 2 means unspecified.
SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
CICP_CHROMATICITIES = {
    1: SRGB_CHROMATICITIES,
    2: SRGB_CHROMATICITIES,
    5: (0.3127, 0.329, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
# Display gamma by H.273 code. None is the sRGB curve, which also approximates the display of BT.709 video.
CICP_GAMMAS = dict.fromkeys((1, 2, 6, 13, 14, 15)) | {4: 2.2, 5: 2.8, 8: 1.0}
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}


def create_profile(chromaticities: Sequence[float], gamma: float | None, channel_count: int) -> bytes | None:
    """Return the profile of this color space, or None if it is sRGB. `gamma` None is the sRGB curve."""
    has_srgb_primaries = channel_count == 1 or np.allclose(chromaticities, SRGB_CHROMATICITIES, atol=0.005)
    # PNG encoders label sRGB data with gamma 2.2.
    if has_srgb_primaries and (gamma is None or abs(gamma - 2.2) < 0.03):
        return None
    import imagecodecs

    return imagecodecs.cms_profile(
        "gray" if channel_count == 1 else "rgb",
        whitepoint=chromaticities[:2],
        primaries=None if channel_count == 1 else chromaticities[2:],
        transferfunction=None if gamma else "srgb",
        gamma=gamma,
    )


def cicp_to_profile(primaries: int, transfer: int, channel_count: int) -> bytes | None:
    """Return the profile for the H.273 codes of an nclx box or a cICP chunk, or None for sRGB."""
    _reject_hdr(HDR_TRANSFERS.get(transfer))
    if primaries not in CICP_CHROMATICITIES or transfer not in CICP_GAMMAS:
        raise InputError(f"the color space with CICP primaries {primaries} and transfer {transfer} is not supported")
    return create_profile(CICP_CHROMATICITIES[primaries], CICP_GAMMAS[transfer], channel_count)


def validate_profile(profile: bytes | None, mode: str, warnings: list[str]) -> bytes | None:
    """Return `profile` if it applies to pixels of this Pillow `mode`. Otherwise add to `warnings` and return None."""
    if not profile:
        return None
    try:
        description = ImageCms.getProfileDescription(io.BytesIO(profile))
        _build_srgb_transform(profile, mode)
    except ImageCms.PyCMSError:
        warnings.append("the ICC profile is damaged or is for another color mode, and is ignored")
        return None
    if cicp_tag := re.search(rb"cicp\0{4}.(.)", profile, re.DOTALL):
        _reject_hdr(HDR_TRANSFERS.get(ord(cicp_tag[1])))
    _reject_hdr(next((name for name in HDR_TRANSFERS.values() if name in re.findall("[A-Z]+", description)), None))
    return profile


def image_to_srgb(image: Image.Image, profile: bytes) -> np.ndarray:
    """Convert an 8-bit grayscale, RGB or CMYK image to (H, W, 3) sRGB."""
    return np.asarray(_build_srgb_transform(profile, image.mode).apply(image))


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert (H, W, 1 or 3) integers to (H, W, 3) sRGB of the same dtype."""
    if not profile:
        return pixels if pixels.shape[2] == 3 else pixels.repeat(3, 2)
    if pixels.dtype == np.uint8:  # Pillow has no 16-bit color, and training images may lack imagecodecs
        return image_to_srgb(Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]), profile)
    return _convert_profile(pixels, profile, None, 3)


def apply_in_srgb(
    transform: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, profile: bytes | None
) -> np.ndarray:
    """Apply `transform`, which expects sRGB, to `pixels` in `profile`. Colors outside the sRGB gamut are kept."""
    channel_count = pixels.shape[2]
    if not profile or _has_srgb_tone(profile, channel_count):
        return transform(pixels)
    scale = np.uint16(65535 // np.iinfo(pixels.dtype).max)  # two 8-bit conversions would posterize the shadows
    before = to_srgb(pixels * scale, profile)
    after = transform(before)
    result = np.empty_like(pixels)
    row_count = max(1, BAND_PIXELS // pixels.shape[1])
    ones = np.ones((channel_count, 1), np.float32)
    for top in range(0, len(pixels), row_count):
        band = slice(top, top + row_count)
        old, new = (
            _convert_profile(srgb[band], None, profile, channel_count).astype(np.float32) for srgb in (before, after)
        )
        out_of_gamut = pixels[band] * scale - old
        gain = (new @ ones + 256) / (old @ ones + 256)
        result[band] = np.rint((new + gain * out_of_gamut).clip(0, 65535) / scale)
    return result


def has_linear_tone(profile: bytes, channel_count: int) -> bool:
    """Return whether `profile` has a gamma near 1, for which 8 bits are too few in the shadows."""
    return bool(to_srgb(np.full((1, 1, channel_count), 128, np.uint8), profile).mean() > 160)


def _reject_hdr(transfer_name: str | None) -> None:
    if transfer_name:
        raise InputError(f"HDR with the {transfer_name} transfer function is not supported; export it as SDR first")


def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    # Serializing rounds the matrix as in the profile of imagecodecs, so that both libraries agree.
    srgb = io.BytesIO(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=CMS_FLAGS_NOOPTIMIZE)


def _has_srgb_tone(profile: bytes, channel_count: int) -> bool:
    """Return whether grays equal those of sRGB, as in Display P3. Such pixels need no conversion."""
    ramp = np.arange(256, dtype=np.uint8)[None, :, None].repeat(channel_count, 2)
    return bool(np.abs(to_srgb(ramp, profile).astype(int) - ramp).max() <= 1)


def _convert_profile(pixels: np.ndarray, source: bytes | None, target: bytes | None, channel_count: int) -> np.ndarray:
    """Convert `pixels` from profile `source` to `channel_count` channels in `target`. None means sRGB."""
    import imagecodecs

    color_spaces = {1: "gray", 3: "rgb"}
    srgb = imagecodecs.cms_profile("srgb")
    try:
        result = imagecodecs.cms_transform(
            np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels),
            source or srgb,
            target or srgb,
            colorspace=color_spaces[pixels.shape[2]],
            outcolorspace=color_spaces[channel_count],
            planar=False,
            flags=int(CMS_FLAGS_NOOPTIMIZE),
        )
    except imagecodecs.CmsError as error:
        raise InputError(f"the ICC profile cannot be applied: {error}") from error
    return result.reshape(*pixels.shape[:2], channel_count)
