"""Opening, decoding and validating a video file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from lowlight.errors import InputError
from lowlight.io.formats import validate_image_size
from lowlight.io.video.color import ColorConverter, ColorTags, validate_color

# FFmpeg selects a demuxer by content, and some, such as those of playlists, open other files and URLs.
DEMUXERS = "mov,matroska"
MAX_MISSING_SECONDS = 0.5  # a container's duration may include a last frame whose packet has none


@dataclass(frozen=True)
class VideoInfo:
    """The size, pixel format and tags are those of the first frame."""

    size: tuple[int, int]  # width and height as stored, before rotation
    pixel_format: str
    color_tags: ColorTags
    frame_count: int
    frame_rate: float  # the mean, in frames per second
    warnings: list[str]


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container of `path` and its first video stream. Raise InputError if it has none, or is damaged."""
    if not path.stat().st_size:
        raise InputError("cannot be read (the file is empty)")
    try:
        container = av.open(path.absolute(), "r", container_options={"format_whitelist": DEMUXERS})
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged, or is not MP4, MOV, MKV or WebM"
        raise InputError(f"cannot be read ({cause})") from error
    with container:
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if not streams:
            raise InputError("it has no video stream")
        if streams[0].codec_context is None:
            raise InputError("its video codec is not supported")
        yield container, streams[0]


def decode_stream(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame | av.Packet]:
    """Yield the frames of `stream`, and the packets of all other streams, in the order of the file."""
    frame_count = 0
    try:
        for packet in container.demux():
            if packet.stream_index == stream.index:
                for frame in stream.decode(packet):
                    frame_count += 1
                    yield frame
            elif packet.size:  # an empty packet only flushes a decoder
                yield packet
    except av.FFmpegError as error:
        raise InputError(f"the video is damaged or truncated after frame {frame_count} ({error.strerror})") from error


def read_rgb_frames(path: Path, size: tuple[int, int], indices: set[int] | None = None) -> Iterator[np.ndarray]:
    """Yield all frames, or those at `indices`, as (H, W, 3) uint16 of `size`, which is (width, height)."""
    converter = ColorConverter(size)
    with open_video(path) as (container, stream):
        frames = (item for item in decode_stream(container, stream) if isinstance(item, av.VideoFrame))
        for index, frame in enumerate(frames):
            if indices is None or index in indices:
                yield converter.convert_to_rgb(frame)


def scan_video(path: Path) -> VideoInfo:
    """Decode all of `path`, so that an unsupported or damaged frame raises InputError before any work is done."""
    with open_video(path) as (container, stream):
        if "dovi_conf" in stream.codec_context.coded_side_data:
            raise InputError("HDR video with Dolby Vision is not supported; export it as SDR first")
        first_frame = last_frame = None
        frame_count = 0
        end_seconds = -math.inf
        warnings: dict[str, None] = {}
        for item in decode_stream(container, stream):
            if item.pts is not None:
                end_seconds = max(end_seconds, (item.pts + (item.duration or 0)) * float(item.time_base))
            if isinstance(item, av.VideoFrame):
                _validate_frame(item)
                if last_frame is None:
                    first_frame = item
                warnings |= dict.fromkeys(_find_frame_warnings(item, last_frame))
                last_frame = item
                frame_count += 1
        if first_frame is None or last_frame is None:
            raise InputError("its video stream has no frames")
        if container.duration and end_seconds < container.duration / av.time_base - MAX_MISSING_SECONDS:
            warnings["the video is shorter than its header states, and may be truncated"] = None
        span_seconds = (last_frame.time or 0) - (first_frame.time or 0)
        return VideoInfo(
            size=(first_frame.width, first_frame.height),
            pixel_format=first_frame.format.name,
            color_tags=ColorTags.from_frame(first_frame),
            frame_count=frame_count,
            frame_rate=(frame_count - 1) / span_seconds if span_seconds > 0 else 1,
            warnings=list(warnings),
        )


def _validate_frame(frame: av.VideoFrame) -> None:
    validate_image_size((frame.width, frame.height))
    validate_color(frame)
    if frame.interlaced_frame:
        raise InputError("interlaced video is not supported; deinterlace it first")
    if frame.pts is None:
        raise InputError("a frame has no timestamp; remux the video first")


def _find_frame_warnings(frame: av.VideoFrame, previous_frame: av.VideoFrame | None) -> Iterator[str]:
    if frame.is_corrupt or frame.decode_error_flags:
        yield "the video has damaged frames, which the decoder concealed"
    if previous_frame is not None and (frame.width, frame.height) != (previous_frame.width, previous_frame.height):
        yield "the frame size changes, and all frames are scaled to the first size"
