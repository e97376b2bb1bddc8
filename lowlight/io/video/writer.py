"""Writing a video with new pixels. Everything else is copied, or reported if the result cannot hold it."""

import os
import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition, Stream
from av.video.reformatter import ColorRange, Colorspace

from lowlight.errors import InputError
from lowlight.io.photo import format_loss
from lowlight.io.video.codecs import ENCODERS, Encoding, choose_encoding, get_bit_depth, get_container_codecs, has_alpha
from lowlight.io.video.color import ColorConverter, ColorTags, is_ycbcr
from lowlight.io.video.reader import VideoInfo, decode_stream, open_video
from lowlight.io.video.scheduling import preserve_scheduling_policy

QUICKTIME_MUXERS = ("mp4", "mov")
POSITION_TAG = re.compile(r"location|gps|xyz|latitude|longitude|altitude", re.IGNORECASE)
# These describe the source's encoding. Matroska's statistics may have a language suffix.
STALE_TAG = re.compile(
    r"(encoder|major_brand|minor_version|compatible_brands|alpha_mode|bps|duration|number_of_\w+|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
LOST_SIDE_DATA = {
    "spherical": "360° projection",
    "stereo_3d": "stereo 3D layout",
    "icc_profile": "ICC profile",
    "frame_cropping": "display cropping",
}


def transcode_video(
    source: Path,
    info: VideoInfo,
    destination: Path,
    muxer: str,
    transform: Callable[[np.ndarray], np.ndarray],
    quality: int | None = None,
    strip_gps: bool = False,
) -> list[str]:
    """Write `source` to `destination`, and return the warnings. `muxer` is a value of VIDEO_MUXERS.

    `transform` maps each (H, W, 3) uint16 RGB frame, in presentation order, to its replacement.
    """
    os.environ.setdefault("SVT_LOG", "1")  # SVT-AV1 has no option for its log level, and prints its settings
    warnings = list(info.warnings)
    with open_video(source) as (container, stream):
        muxer_options = _get_muxer_options(muxer, container, stream)
        try:
            with av.open(destination.absolute(), "w", muxer, container_options=muxer_options) as output:
                output.metadata.update(_filter_tags(container.metadata, strip_gps))
                output.set_chapters(container.chapters())
                copies: dict[int, Stream | None] = {}
                for input_stream in container.streams:
                    if input_stream.index == stream.index:
                        encoder = _FrameEncoder(output, stream, info, quality, warnings)
                        copies[stream.index] = encoder.stream
                    else:
                        copies[input_stream.index] = _copy_stream(output, input_stream, strip_gps, warnings)
                    if (copy := copies[input_stream.index]) is not None:
                        copy.metadata.update(_filter_tags(input_stream.metadata, strip_gps))
                        copy.disposition = input_stream.disposition
                with preserve_scheduling_policy():
                    output.start_encoding()
                for item in decode_stream(container, stream):
                    if isinstance(item, av.VideoFrame):
                        output.mux(encoder.encode_frame(item, transform))
                    elif (copy := copies.get(item.stream_index)) is not None:
                        item.stream = copy
                        output.mux(item)
                output.mux(encoder.flush_packets())
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise InputError(f"the video cannot be written as {muxer} ({error.strerror})") from error
    return list(dict.fromkeys(warnings))


class _FrameEncoder:
    """Adds a video stream like `source` to `output`, and encodes frames for it with the timing of their sources."""

    def __init__(
        self, output: OutputContainer, source: av.VideoStream, info: VideoInfo, quality: int | None, warnings: list[str]
    ) -> None:
        source_codec = source.codec_context.codec.canonical_name
        self._encoding = choose_encoding(source_codec, info.pixel_format, info.size, get_container_codecs(output))
        self._tags = _choose_color_tags(info, self._encoding)
        self._converter = ColorConverter(info.size)
        self._time_base = source.time_base
        self._last_pts: int | None = None
        self._durations: dict[int, int] = {}  # by timestamp, of the frames that the encoder still holds
        self._warnings = warnings
        warnings += _list_encoding_changes(source, info, self._encoding)

        stream = output.add_stream(
            ENCODERS[self._encoding.codec].name,
            source.guessed_rate or source.average_rate or 1,
            self._encoding.get_options(quality),
        )
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        context = stream.codec_context
        context.width, context.height = info.size
        context.pix_fmt = self._encoding.pixel_format
        context.time_base = stream.time_base = source.time_base
        context.thread_type = "AUTO"
        context.colorspace = self._tags.colorspace
        context.color_range = self._tags.color_range
        context.color_primaries = self._tags.color_primaries
        context.color_trc = self._tags.color_trc
        context.chroma_sample_location = self._tags.chroma_location
        if source.sample_aspect_ratio:
            context.sample_aspect_ratio = source.sample_aspect_ratio
        if self._encoding.codec == "hevc" and output.format.name in QUICKTIME_MUXERS:
            context.codec_tag = "hvc1"  # Apple's players reject FFmpeg's default, hev1
        if display_matrix := source.codec_context.coded_side_data.get("display_matrix"):
            stream.set_display_matrix(struct.unpack("=9i", display_matrix))

    def encode_frame(self, source: av.VideoFrame, transform: Callable[[np.ndarray], np.ndarray]) -> list[av.Packet]:
        pixels = transform(self._converter.convert_to_rgb(source))
        frame = self._converter.convert_from_rgb(pixels, self._encoding.pixel_format, self._tags)
        pts = source.pts
        assert pts is not None
        if self._last_pts is not None and pts <= self._last_pts:
            pts = self._last_pts + 1
            if (warning := "timestamps that do not increase were moved forward") not in self._warnings:
                self._warnings.append(warning)
        frame.pts = self._last_pts = pts
        frame.time_base = self._time_base
        self._durations[pts] = source.duration
        return self._restore_durations(self.stream.encode(frame))

    def flush_packets(self) -> list[av.Packet]:
        return self._restore_durations(self.stream.encode(None))

    def _restore_durations(self, packets: list[av.Packet]) -> list[av.Packet]:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0, 0)
        return packets


def _get_muxer_options(muxer: str, container: InputContainer, stream: av.VideoStream) -> dict[str, str]:
    if muxer not in QUICKTIME_MUXERS:
        return {"avoid_negative_ts": "disabled"}  # audio that starts before 0 would shift every timestamp
    # Reverse-DNS keys, which phones write, need another metadata box than the one that most programs read.
    has_custom_keys = any("." in key for key in container.metadata)
    return {
        "movflags": "faststart+use_metadata_tags" if has_custom_keys else "faststart",
        "movie_timescale": str(stream.time_base.denominator),  # the default rounds the start to a millisecond
    }


def _choose_color_tags(info: VideoInfo, encoding: Encoding) -> ColorTags:
    """Return the tags of the source, or with BT.709's matrix and range if only the result is YCbCr."""
    if is_ycbcr(encoding.pixel_format) and not is_ycbcr(info.pixel_format):
        return replace(info.color_tags, colorspace=Colorspace.ITU709, color_range=ColorRange.MPEG)
    return info.color_tags


def _list_encoding_changes(source: av.VideoStream, info: VideoInfo, encoding: Encoding) -> list[str]:
    context = source.codec_context
    changes = [format_loss(name) for key, name in LOST_SIDE_DATA.items() if key in context.coded_side_data]
    if Encoding(context.codec.canonical_name, info.pixel_format) != encoding:
        changes.append(
            f"{context.codec.canonical_name} {info.pixel_format} is written as {encoding.codec} {encoding.pixel_format}"
        )
    if (bit_depth := get_bit_depth(encoding.pixel_format)) < get_bit_depth(info.pixel_format):
        changes.append(format_loss(f"bit depth above {bit_depth}"))
    if has_alpha(info.pixel_format) or any(key.lower() == "alpha_mode" for key in source.metadata):
        changes.append(format_loss("transparency"))
    return changes


def _copy_stream(output: OutputContainer, stream: Stream, strip_gps: bool, warnings: list[str]) -> Stream | None:
    """Add a copy of `stream` to `output` and return it, or add to `warnings` and return None."""
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
    is_supported = codec in get_container_codecs(output)
    if stream.type == "audio" and not is_supported:
        raise InputError(f"{output.format.name} cannot hold its {codec} audio; choose another suffix for --output")
    if stream.type in ("subtitle", "attachment") and strip_gps:  # drones record their position as subtitles
        warnings.append(format_loss(f"{stream.type}s, which may hold a position"))
    elif (stream.type in ("audio", "subtitle") and is_supported) or (
        stream.type == "attachment" and output.format.name == "matroska"
    ):
        return output.add_stream_from_template(stream, opaque=True)
    elif stream.type == "video":
        is_cover = stream.disposition & Disposition.attached_pic
        warnings.append(format_loss("cover art" if is_cover else "video streams after the first"))
    elif stream.type == "subtitle":
        warnings.append(format_loss(f"{codec} subtitles"))
    # The muxer rebuilds the data streams that hold chapter titles, which the demuxer discards, and a timecode.
    elif stream.discard != Discard.all and "timecode" not in stream.metadata:
        warnings.append(format_loss(f"{stream.type} streams"))
    return None


def _filter_tags(tags: Mapping[str, str], strip_gps: bool) -> dict[str, str]:
    return {
        # The demuxer joins the values of a tag that is stored twice, and the muxer cannot parse that as a time.
        key: value.partition(";")[0] if key == "creation_time" else value
        for key, value in tags.items()
        if not STALE_TAG.fullmatch(key) and not (strip_gps and POSITION_TAG.search(key))
    }
