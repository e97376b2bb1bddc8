"""Conversion between video frames and 16-bit RGB, in the stream's own matrix and range.

As for photos, the SDR transfer functions are processed as the sRGB curve, and the primaries are not converted.
"""

from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from lowlight.errors import InputError
from lowlight.io.icc import HDR_TRANSFERS

RGB_FORMAT = "gbrp16le"  # 8 bits would round the shadows a second time before they are amplified
INTERPOLATION = (
    Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP | Interpolation.ACCURATE_RND
)
# ITU-T H.273 codes. A transfer of 0 or 3 is reserved, and players treat it as unspecified.
SDR_TRANSFERS = {0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 14, 15}
UNSPECIFIED_MATRIX = 2
MATRICES = {
    1: Colorspace.ITU709,
    4: Colorspace.FCC,
    5: Colorspace.ITU601,
    6: Colorspace.ITU601,
    7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020,
}
MAX_SD_PIXELS = 1024 * 576  # players assume BT.601 for an untagged video up to this size, and BT.709 above it


@dataclass(frozen=True)
class ColorTags:
    """The names are those of PyAV's frames. The values are H.273 codes, or FFmpeg's for range and chroma location."""

    colorspace: int
    color_range: int
    color_primaries: int
    color_trc: int
    chroma_location: int

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> "ColorTags":
        return cls(frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc, frame.chroma_location)


def is_ycbcr(pixel_format: str) -> bool:
    """Return False for RGB, grayscale and palette formats, to which no matrix applies."""
    video_format = av.VideoFormat(pixel_format)
    return len(video_format.components) >= 3 and not video_format.is_rgb


def validate_color(frame: av.VideoFrame) -> None:
    """Raise InputError unless `frame` is SDR, with a supported matrix."""
    transfer = frame.color_trc
    if transfer in HDR_TRANSFERS:
        raise InputError(
            f"HDR video with the {HDR_TRANSFERS[transfer]} transfer function is not supported; export it as SDR first"
        )
    if transfer not in SDR_TRANSFERS:
        name = next((member.name for member in ColorTrc if member == transfer), transfer)
        raise InputError(f"video with the transfer function {name} is not supported; export it as BT.709 first")
    if is_ycbcr(frame.format.name) and frame.colorspace not in (*MATRICES, UNSPECIFIED_MATRIX):
        raise InputError(f"video with the H.273 matrix {frame.colorspace} is not supported; export it as BT.709 first")


class ColorConverter:
    """Converts frames to RGB of `size`, which is (width, height), and back. It caches FFmpeg's conversion contexts."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._to_rgb = VideoReformatter()
        self._from_rgb = VideoReformatter()

    def convert_to_rgb(self, frame: av.VideoFrame) -> np.ndarray:
        """Return `frame` as (H, W, 3) uint16."""
        return self._to_rgb.reformat(
            frame,
            *self.size,
            RGB_FORMAT,
            src_colorspace=_get_matrix(frame.colorspace, frame),
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.JPEG,
            interpolation=INTERPOLATION,
        ).to_ndarray()

    def convert_from_rgb(self, pixels: np.ndarray, pixel_format: str, tags: ColorTags) -> av.VideoFrame:
        """Return (H, W, 3) uint16 `pixels` as a frame in `pixel_format`, with `tags`."""
        rgb_frame = av.VideoFrame.from_ndarray(pixels, RGB_FORMAT)
        rgb_frame.chroma_location = tags.chroma_location  # the conversion takes the destination's from its source
        frame = self._from_rgb.reformat(
            rgb_frame,
            format=pixel_format,
            dst_colorspace=_get_matrix(tags.colorspace, rgb_frame),
            src_color_range=ColorRange.JPEG,
            dst_color_range=tags.color_range,
            interpolation=INTERPOLATION,
        )
        for name, value in vars(tags).items():
            setattr(frame, name, value)
        return frame


def _get_matrix(code: int, frame: av.VideoFrame) -> Colorspace:
    """Return the matrix of the H.273 `code`. If it is unspecified, the size of `frame` decides."""
    return MATRICES.get(code, Colorspace.ITU601 if frame.width * frame.height <= MAX_SD_PIXELS else Colorspace.ITU709)
