"""Generators and readers of video files for the tests. They use PyAV directly, and no code of the package."""

from fractions import Fraction

import av
import numpy as np
import torch
from helpers import create_test_image

from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos.batch import enhance_files
from lowlight.models.base import EnhancementModel

TIME_BASE = Fraction(1, 3000)
FAST_OPTIONS = {
    "libx264": {"crf": "8", "preset": "veryfast"},
    "libx265": {"crf": "8", "preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "8", "b": "0", "cpu-used": "8"},
}
FRAMES = [np.roll(create_test_image(0, (64, 48)) // 3, index, 1) for index in range(8)]


class GainModel(EnhancementModel):
    """Multiplies by `gain`, or else scales to a mean of 0.4. Its tone parameter is the logarithm of that factor."""

    def __init__(self, gain=None):
        super().__init__()
        self.gain = gain

    def forward(self, images):
        return self.forward_with_tone(images, self.predict_tone(images))

    def predict_tone(self, images):
        means = images.mean((1, 2, 3))[:, None]
        return (0.4 / means if self.gain is None else torch.full_like(means, self.gain)).log()

    def forward_with_tone(self, images, tone):
        return images * tone.exp()[..., None, None]


def write_video(path, frames=FRAMES, codec="libx264", pix_fmt="yuv420p", timestamps=None, add_streams=None, **tags):
    """Encode `frames`, which are RGB arrays or VideoFrames, with `timestamps` in TIME_BASE.

    `add_streams(container)` may change the container before its header is written, and returns more packets.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [frame if isinstance(frame, av.VideoFrame) else av.VideoFrame.from_ndarray(frame) for frame in frames]
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, FAST_OPTIONS.get(codec), time_base=TIME_BASE)
        settings = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": pix_fmt, "time_base": TIME_BASE}
        for name, value in (settings | tags).items():
            setattr(stream.codec_context, name, value)
        packets = list(add_streams(container) or ()) if add_streams else []
        for index, frame in enumerate(frames):
            frame = frame.reformat(format=pix_fmt)
            frame.pts = timestamps[index] if timestamps else 100 * index
            frame.time_base = TIME_BASE
            packets += stream.encode(frame)
        container.mux(packets + stream.encode())
    return path


def add_audio(container, codec="libopus"):
    stream = container.add_stream(codec, 48000, layout="mono")
    stream.metadata["language"] = "fra"
    frame = av.AudioFrame.from_ndarray(np.sin(np.arange(14400, dtype=np.float32) / 20)[None] / 2, "flt", "mono")
    frame.sample_rate = 48000
    frame.pts = 0
    return stream.encode(frame) + stream.encode()


def add_subtitle(container):
    packet = av.Packet(b"Hello")
    packet.stream = container.add_mux_stream("subrip", time_base=Fraction(1, 1000))
    packet.time_base = Fraction(1, 1000)
    packet.pts = packet.dts = 50
    packet.duration = 100
    return [packet]


def decode_video(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def read_pixels(path):
    return np.stack([frame.to_ndarray(format="gbrpf32le") * 255 for frame in decode_video(path)])


def read_packets(path, stream_type):
    """Return the time in seconds and the content of each packet of `stream_type`."""
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size and packet.stream.type == stream_type]
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in packets]


def compute_flicker(frames):
    """Return the root mean square of the change in mean level between consecutive frames, relative to that level."""
    return np.sqrt(np.mean(np.diff(np.log(np.mean(frames, (1, 2, 3), dtype=np.float64))) ** 2))


def enhance_video(source, model=None, output_name="out", **options):
    """Enhance `source` into `output_name` beside it, by default with a gain of 1, and return the summary."""
    return enhance_files([source], source.parent / output_name, model or GainModel(1), EnhanceOptions(**options))
