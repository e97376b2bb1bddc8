"""The steps that decoders share: from decoded samples to an upright `Frame` with a known color space."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from lowlight.errors import InputError
from lowlight.io.icc import cicp_to_profile, image_to_srgb, validate_profile
from lowlight.io.photo import Frame, format_loss

# `validate_image_size` enforces MAX_PIXELS, which is above Pillow's own limit, before any pixel is decoded.
Image.MAX_IMAGE_PIXELS = None


def image_to_samples(image: Image.Image, warnings: list[str]) -> tuple[np.ndarray, bytes | None]:
    """Decode the current frame of `image` to 8-bit gray or RGB with any alpha. Return it with its ICC profile."""
    profile = image.info.get("icc_profile")
    if image.mode[0] in "IF":
        raise InputError(f"{image.format} with more than 8 bits per sample is not supported")
    if image.mode in ("CMYK", "LAB"):
        warnings.append(format_loss(f"{image.mode} color mode (converted to sRGB)"))
        profile = validate_profile(profile, image.mode, warnings)
        return image_to_srgb(image, profile) if profile else np.asarray(image.convert("RGB")), None
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode)), profile


def create_frame(
    samples: np.ndarray,
    warnings: list[str],
    profile: bytes | None = None,
    *,
    cicp: tuple[int, int] | None = None,
    exif: bytes | None = None,
    xmp: bytes | None = None,
    orientation: int | None = None,
    is_premultiplied: bool = False,
    extra_channels: np.ndarray | None = None,
    **metadata: Any,
) -> Frame:
    """Create a frame from gray or RGB `samples` with optional alpha. `metadata` sets other fields of `Frame`.

    The color space comes from `cicp`, else `profile`, else EXIF. `orientation` None takes it from EXIF or XMP.
    """
    exif = bytes(exif or b"").removeprefix(b"Exif\0\0")
    xmp = xmp or b""
    orientation = orientation or read_orientation(exif, xmp)
    samples = _rotate_upright(np.atleast_3d(samples), orientation)
    channel_count = 3 if samples.shape[2] >= 3 else 1
    pixels = samples[..., :channel_count]
    alpha = samples[..., channel_count:] if samples.shape[2] > channel_count else None
    if is_premultiplied and alpha is not None:
        maximum = np.iinfo(pixels.dtype).max
        pixels = np.rint(pixels * (np.float32(maximum) / alpha.clip(1))).clip(0, maximum).astype(pixels.dtype)
    if extra_channels is not None:
        extra_channels = _rotate_upright(extra_channels, orientation)
    if cicp and cicp != (2, 2):  # 2 means unspecified
        profile = cicp_to_profile(*cicp, channel_count)
    else:
        cicp = None
        profile = validate_profile(profile, "RGB" if channel_count == 3 else "L", warnings)
        if not profile and channel_count == 3 and _has_adobe_rgb_mark(exif):
            import imagecodecs

            profile = imagecodecs.cms_profile("adobergb")
    return Frame(pixels, alpha, extra_channels, profile, cicp, exif, xmp=xmp, **metadata)


def read_orientation(exif: bytes, xmp: bytes) -> int:
    with suppress(Exception):  # damaged EXIF raises many types, and is reported when it is copied
        return _load_exif(exif)[Tag.Orientation]
    match = re.search(rb'tiff:Orientation(?:="|>)([0-9])', xmp)
    return int(match[1]) if match else 1


def _load_exif(block: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(block)
    return exif


def _has_adobe_rgb_mark(block: bytes) -> bool:
    """Return whether EXIF has the DCF mark (uncalibrated, with index R03) or the ColorSpace 2 of some cameras."""
    with suppress(Exception):
        exif = _load_exif(block)
        color_space = exif.get_ifd(ExifTags.IFD.Exif)[Tag.ColorSpace]
        return color_space == 2 or (color_space != 1 and exif.get_ifd(ExifTags.IFD.Interop)[1] == "R03")
    return False


def _rotate_upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    return samples[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
