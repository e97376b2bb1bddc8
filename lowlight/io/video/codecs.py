"""The choice of a video encoder, its pixel format and its options."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product

import av
from av.container import OutputContainer

from lowlight.errors import InputError

DEFAULT_QUALITY = 85


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    options: dict[str, str] = field(default_factory=dict)
    crf_range: tuple[int, int] | None = None  # at quality 100 and at quality 1; None if quality does not apply
    supports_odd_subsampled_size: bool = True
    min_side_length: int = 1


# By the canonical name of the codec.
ENCODERS = {
    "h264": EncoderSpec("libx264", {"preset": "veryfast"}, (12, 51), supports_odd_subsampled_size=False),
    "hevc": EncoderSpec(
        "libx265",
        {"preset": "veryfast", "x265-params": "log-level=error"},
        (12, 51),
        supports_odd_subsampled_size=False,
        min_side_length=64,  # x265 can corrupt the heap on a frame that is smaller than a coding tree unit
    ),
    "vp9": EncoderSpec("libvpx-vp9", {"b": "0", "cpu-used": "5", "row-mt": "1"}, (12, 63)),
    "av1": EncoderSpec("libsvtav1", {"preset": "10"}, (12, 63), min_side_length=16),
    "prores": EncoderSpec("prores_ks"),
    "ffv1": EncoderSpec("ffv1"),
}
FALLBACK_CODECS = ("h264", "vp9", "av1", "hevc")
MP4_ONLY_CODECS = {"av1", "flac", "opus", "truehd", "vp9"}  # FFmpeg lists them for MOV, and then refuses to write them


@dataclass(frozen=True)
class Encoding:
    codec: str  # a key of ENCODERS
    pixel_format: str

    def get_options(self, quality: int | None) -> dict[str, str]:
        """Return the encoder's options for `quality`, from 1 to 100."""
        spec = ENCODERS[self.codec]
        if spec.crf_range is None:
            return spec.options
        best_crf, worst_crf = spec.crf_range
        crf = best_crf + (worst_crf - best_crf) * (100 - (quality or DEFAULT_QUALITY)) / 99
        return spec.options | {"crf": str(round(crf))}


def choose_encoding(
    source_codec: str, source_format: str, size: tuple[int, int], container_codecs: Collection[str]
) -> Encoding:
    """Return the encoding that is closest to the source's, among the codecs that the container supports.

    In order of priority, it keeps more than 8 bits, the codec, the bit depth and the chroma subsampling.
    """
    codecs = [
        codec
        for codec in (source_codec, *FALLBACK_CODECS)
        if codec in ENCODERS and ENCODERS[codec].name in av.codecs_available and codec in container_codecs
    ]
    source_depth = get_bit_depth(source_format)
    subsamplings = [name for name in ("420", "422") if name in source_format] + ["444", "420"]
    deep_formats = [
        f"yuv{subsampling}p{depth}le" for depth in (16, 12, 10) if depth <= source_depth for subsampling in subsamplings
    ]
    byte_formats = [f"yuv{subsampling}p" for subsampling in subsamplings]
    exact_formats = [] if has_alpha(source_format) else [source_format]
    for pixel_formats in exact_formats + (deep_formats or byte_formats), byte_formats:
        for codec, pixel_format in product(codecs, pixel_formats):
            if _can_encode(ENCODERS[codec], pixel_format, size):
                return Encoding(codec, pixel_format)
    raise InputError(f"no available encoder writes {size[0]}×{size[1]} {source_format} video to this container")


def get_container_codecs(container: OutputContainer) -> set[str]:
    return container.supported_codecs - (MP4_ONLY_CODECS if container.format.name == "mov" else set())


def get_bit_depth(pixel_format: str) -> int:
    return av.VideoFormat(pixel_format).components[0].bits


def has_alpha(pixel_format: str) -> bool:
    return any(component.is_alpha for component in av.VideoFormat(pixel_format).components)


def _can_encode(spec: EncoderSpec, pixel_format: str, size: tuple[int, int]) -> bool:
    if pixel_format not in {supported.name for supported in av.Codec(spec.name, "w").video_formats or ()}:
        return False
    video_format = av.VideoFormat(pixel_format)
    has_whole_chroma_samples = all(
        get_chroma_length(2 * length) == 2 * get_chroma_length(length)
        for get_chroma_length, length in zip((video_format.chroma_width, video_format.chroma_height), size, strict=True)
    )
    return min(size) >= spec.min_side_length and (has_whole_chroma_samples or spec.supports_odd_subsampled_size)
