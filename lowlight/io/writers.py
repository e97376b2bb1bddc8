"""Encoding a photo in any writable format. Content that the format cannot hold is reported, never dropped silently."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lowlight.errors import InputError
from lowlight.io import encoders
from lowlight.io.decoders.png import COLOR_CHUNKS
from lowlight.io.exif import ExifEditor
from lowlight.io.icc import has_linear_tone, to_srgb
from lowlight.io.photo import Frame, Photo, format_loss
from lowlight.io.xmp import GPS_NAME, update_xmp

# Photoshop resources that hold a thumbnail or a second copy of EXIF or XMP.
STALE_PHOTOSHOP_RESOURCES = tuple(b"8BIM\x04" + bytes([code]) for code in (0x09, 0x0C, 0x22, 0x23, 0x24))
DEFAULT_DPIS = (72, 96)  # written by programs that know no resolution


@dataclass(frozen=True)
class FormatSpec:
    encode: Callable[[encoders.EncoderInput], bytes]
    default_quality: int | None = None  # None: always lossless
    max_bit_depth: int = 8
    max_side_length: int = 2**31
    has_lossless_mode: bool = True
    has_alpha: bool = True
    has_metadata: bool = True  # EXIF, XMP and ICC
    has_iptc: bool = False
    has_dpi: bool = True
    has_extra_channels: bool = False
    has_animation: bool = False  # frames of one size and color space
    has_pages: bool = False  # independent frames
    gray_channel_counts: tuple[int, ...] = (1, 2)  # 2 is grayscale with alpha


FORMAT_SPECS = {
    "JPEG": FormatSpec(encoders.encode_jpeg, 95, 8, 65500, has_lossless_mode=False, has_alpha=False, has_iptc=True),
    "PNG": FormatSpec(encoders.encode_png, None, 16, has_animation=True),
    "TIFF": FormatSpec(encoders.encode_tiff, None, 16, has_iptc=True, has_extra_channels=True, has_pages=True),
    "WEBP": FormatSpec(encoders.encode_webp, 95, 8, 16383, has_dpi=False, has_animation=True, gray_channel_counts=()),
    "AVIF": FormatSpec(encoders.encode_avif, 90, 12, has_dpi=False, has_animation=True, gray_channel_counts=(1,)),
    "HEIF": FormatSpec(encoders.encode_heic, 90, 12, has_dpi=False, has_pages=True, gray_channel_counts=(1,)),
    "BMP": FormatSpec(encoders.encode_bmp, has_metadata=False, gray_channel_counts=(1,)),
}


@dataclass(frozen=True)
class EncodedPhoto:
    data: bytes
    warnings: list[str]  # including those of the decoder


def resolve_format(photo: Photo, format_name: str | None = None) -> str:
    """Return `format_name`, by default the format of `photo`. Raise InputError if it cannot hold all frames."""
    format_name = format_name or ("TIFF" if photo.format == "RAW" else photo.format)
    if format_name not in FORMAT_SPECS:
        raise InputError(f"{format_name} cannot be written; choose another --format, such as png")
    spec = FORMAT_SPECS[format_name]
    layouts = {(frame.pixels.shape, frame.pixels.dtype, frame.icc_profile) for frame in photo.frames}
    has_room = spec.has_pages or (spec.has_animation and len(layouts) == 1) or format_name == photo.format
    if len(photo.frames) > 1 and not has_room:
        raise InputError(f"{format_name} cannot hold its {len(photo.frames)} frames; use --format tiff")
    if max(max(frame.pixels.shape) for frame in photo.frames) > spec.max_side_length:
        raise InputError(f"{format_name} is limited to {spec.max_side_length} pixels a side; use --format tiff")
    return format_name


def encode_photo(
    photo: Photo, format_name: str | None = None, quality: int | None = None, strip_gps: bool = False
) -> EncodedPhoto:
    """Encode `photo`. Without `quality`, a lossless source stays lossless if the format can."""
    format_name = resolve_format(photo, format_name)
    spec = FORMAT_SPECS[format_name]
    if quality is None and not (photo.is_lossless and spec.has_lossless_mode):
        quality = spec.default_quality
    warnings = list(photo.warnings)
    is_raw = photo.format == "RAW"
    editors = [ExifEditor(frame, is_raw, strip_gps, warnings) for frame in photo.frames]
    if (photo.bit_depth or 8 * max(frame.pixels.itemsize for frame in photo.frames)) > spec.max_bit_depth:
        warnings.append(format_loss(f"bit depth above {spec.max_bit_depth}"))
    if not spec.has_animation and len(photo.frames) > 1 and any(frame.duration_ms for frame in photo.frames):
        warnings.append(format_loss("frame durations"))
    frames = [
        _adapt_metadata(_adapt_channels(frame, spec, warnings), spec, is_raw, strip_gps, warnings)
        for frame in photo.frames
    ]
    native_blocks = _select_native_blocks(photo, format_name, strip_gps, warnings)
    photo = replace(photo, frames=frames, native_blocks=native_blocks, warnings=warnings)
    try:
        data = spec.encode(encoders.EncoderInput(photo, editors, quality))
    except InputError:
        raise
    except Exception as error:  # each library has its own exception types
        raise InputError(f"the {format_name} encoder failed: {error}") from error
    return EncodedPhoto(data, list(dict.fromkeys(warnings)))


def _adapt_channels(frame: Frame, spec: FormatSpec, warnings: list[str]) -> Frame:
    if frame.extra_channels is not None and not spec.has_extra_channels:
        warnings.append(format_loss("extra channels"))
        frame = replace(frame, extra_channels=None)
    if frame.alpha is not None and not spec.has_alpha:
        maximum = np.iinfo(frame.alpha.dtype).max
        if frame.alpha.min() < maximum:
            warnings.append(format_loss("transparency (composited on white)"))
        composite = maximum - (maximum - frame.pixels) * (frame.alpha / np.float32(maximum))
        frame = replace(frame, pixels=np.rint(composite).astype(frame.pixels.dtype), alpha=None)
    needs_rgb = frame.pixels.shape[2] == 1 and 1 + (frame.alpha is not None) not in spec.gray_channel_counts
    is_truncated = 8 * frame.pixels.itemsize > spec.max_bit_depth
    needs_srgb = frame.icc_profile and (
        not spec.has_metadata or (is_truncated and has_linear_tone(frame.icc_profile, frame.pixels.shape[2]))
    )
    if needs_rgb or needs_srgb:
        if frame.icc_profile:
            warnings.append(format_loss("color profile (converted to sRGB)"))
        frame = replace(frame, pixels=to_srgb(frame.pixels, frame.icc_profile), icc_profile=None, cicp=None)
    return frame


def _adapt_metadata(frame: Frame, spec: FormatSpec, is_raw: bool, strip_gps: bool, warnings: list[str]) -> Frame:
    if not spec.has_metadata and (frame.exif or frame.xmp):
        warnings.append(format_loss("EXIF and XMP"))
    if not spec.has_iptc and frame.iptc:
        warnings.append(format_loss("IPTC"))
    if not spec.has_dpi and frame.dpi and round(frame.dpi[0]) not in DEFAULT_DPIS and frame.ifd_offset is None:
        warnings.append(format_loss("resolution outside EXIF"))
    resources = frame.photoshop_resources
    if any(header in resources for header in STALE_PHOTOSHOP_RESOURCES) or (
        not spec.has_iptc and resources.count(b"8BIM") > bool(frame.iptc)
    ):
        warnings.append(format_loss("Photoshop resources other than IPTC"))
        resources = b""
    height, width = frame.pixels.shape[:2]
    xmp = update_xmp(frame.xmp, (width, height), is_raw, strip_gps, warnings)
    return replace(frame, xmp=xmp, photoshop_resources=resources)


def _select_native_blocks(
    photo: Photo, format_name: str, strip_gps: bool, warnings: list[str]
) -> list[tuple[str, bytes]]:
    selected = []
    for name, payload in photo.native_blocks:
        is_text = name in ("COM", "tEXt", "zTXt", "iTXt")
        is_converted = name in COLOR_CHUNKS | {"pHYs", "tIME"}  # `Frame` has an equivalent, or none is needed
        keyword = payload.partition(b"\0")[0].decode("latin-1")
        if format_name != photo.format:
            if not is_converted:
                warnings.append(format_loss(f"{photo.format} text" if is_text else f"{photo.format} {name} data"))
        elif strip_gps and not (is_text or is_converted):
            warnings.append(format_loss(f"{photo.format} {name} data, which may hold a position"))
        elif not (strip_gps and is_text and GPS_NAME.search(keyword)):
            selected.append((name, payload))
    return selected
