"""A decoded image file: its frames, and the metadata that an encoder writes back."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Frame:
    """One upright image. All arrays are (H, W, C) and have the same dtype, uint8 or uint16."""

    pixels: np.ndarray  # RGB or grayscale, not premultiplied
    alpha: np.ndarray | None = None
    extra_channels: np.ndarray | None = None  # TIFF samples that are neither color nor alpha
    icc_profile: bytes | None = None  # embedded, or derived from the file's other color tags; None means sRGB
    cicp: tuple[int, int] | None = None  # H.273 primaries and transfer codes, if they define the color space
    exif: bytes = b""  # an EXIF block from its TIFF header on, or a whole TIFF or RAW file
    ifd_offset: int | None = None  # of this frame's tags, if `exif` is a whole file
    xmp: bytes = b""
    iptc: bytes = b""
    photoshop_resources: bytes = b""
    dpi: tuple[float, float] | None = None
    duration_ms: float = 0


@dataclass(frozen=True)
class Photo:
    frames: list[Frame]
    format: str  # a key of FORMAT_SUFFIXES, "RAW", or Pillow's name of a format that is only read
    is_lossless: bool = True
    bit_depth: int | None = None  # of the stored samples, if they were scaled to uint16
    loop_count: int = 0
    has_poster_frame: bool = False  # APNG: the first frame is not part of the animation
    # PNG chunks or JPEG segments as (type, payload), which only a file of the same format can hold.
    native_blocks: list[tuple[str, bytes]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # damaged content, and content that was not decoded


def format_loss(content: str) -> str:
    """Return the warning for `content` that the source has and the result lacks."""
    return f"not carried over: {content}"


def convert_bit_depth(samples: np.ndarray, source_depth: int, target_depth: int) -> np.ndarray:
    """Rescale integer samples so that the largest code maps to the largest code."""
    if source_depth == target_depth:
        return samples
    table = np.rint(np.linspace(0, 2**target_depth - 1, 2**source_depth))
    return table.astype(np.uint8 if target_depth == 8 else np.uint16)[samples]
