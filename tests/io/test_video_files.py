"""What a video keeps when it is enhanced, and which videos are refused."""

import os
import sys
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from helpers import create_test_image
from video_helpers import (
    FRAMES,
    GainModel,
    add_audio,
    add_subtitle,
    decode_video,
    enhance_video,
    read_packets,
    read_pixels,
    write_video,
)

CODECS = {"mp4": "libx264", "mov": "libx264", "mkv": "libx264", "webm": "libvpx-vp9"}
RED_BLUE_WEIGHTS = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}  # by H.273 matrix code


class RecordingModel(GainModel):
    """Stores its last input, and returns it with red and blue exchanged."""

    def forward_with_tone(self, images, tone):
        self.images = images
        return images.flip(1)


def convert_to_ycbcr(rgb, matrix, color_range, bit_depth):
    """Apply the equations of ITU-T H.273 to one color from 0 to 1."""
    red_weight, blue_weight = RED_BLUE_WEIGHTS[matrix]
    luma = np.dot([red_weight, 1 - red_weight - blue_weight, blue_weight], rgb)
    values = np.array([luma, (rgb[2] - luma) / (2 - 2 * blue_weight), (rgb[0] - luma) / (2 - 2 * red_weight)])
    if color_range == 2:
        return values * (2**bit_depth - 1) + np.array([0, 1, 1]) * 2 ** (bit_depth - 1)
    return (values * [219, 224, 224] + [16, 128, 128]) * 2 ** (bit_depth - 8)


def get_failure(source, **options):
    summary = enhance_video(source, **options)
    assert not list(source.parent.glob("out/*"))
    (failure,) = summary.failures
    assert failure.startswith(f"{source}: ")
    return failure


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("seed", range(3))
def test_frames_variable_timestamps_and_audio_are_kept(tmp_path, suffix, seed):
    timestamps = np.random.default_rng(seed).integers(30, 400, len(FRAMES)).cumsum().tolist()
    audio_codec = "libopus" if suffix in ("mkv", "webm") else "aac"
    source = write_video(
        tmp_path / f"a.{suffix}",
        codec=CODECS[suffix],
        timestamps=timestamps,
        add_streams=lambda container: add_audio(container, audio_codec),
    )
    summary = enhance_video(source)
    assert not summary.sources_by_warning
    (result,) = summary.enhanced
    assert [frame.time for frame in decode_video(result)] == [frame.time for frame in decode_video(source)]
    assert read_packets(result, "audio") == read_packets(source, "audio")
    # Compression changes a frame by less than half of its difference from the next one.
    inputs = read_pixels(source)
    assert np.abs(read_pixels(result) - inputs).mean() < np.abs(np.diff(inputs, axis=0)).mean() / 2
    with av.open(result) as container:
        assert container.streams.audio[0].language == "fra"


@pytest.mark.parametrize("matrix", RED_BLUE_WEIGHTS)
@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize("bit_depth", [8, 10])
def test_matrix_and_range_follow_h273_in_both_directions(tmp_path, matrix, color_range, bit_depth):
    rgb = np.array([0.8, 0.3, 0.1])
    pixel_format, dtype = ("yuv420p", np.uint8) if bit_depth == 8 else ("yuv420p10le", np.uint16)
    frame = av.VideoFrame(32, 32, pixel_format)
    for plane, code in zip(frame.planes, convert_to_ycbcr(rgb, matrix, color_range, bit_depth), strict=True):
        np.frombuffer(plane, dtype)[:] = round(code)
    tags = {"colorspace": matrix, "color_range": color_range, "color_primaries": matrix, "color_trc": 1}
    model = RecordingModel()
    source = write_video(tmp_path / "a.mp4", [frame], pix_fmt=pixel_format, **tags)
    (result,) = decode_video(enhance_video(source, model).enhanced[0])
    np.testing.assert_allclose(model.images.mean((0, 2, 3)), rgb, atol=2 / 255)
    assert {name: getattr(result, name) for name in tags} == tags
    assert result.format.components[0].bits == bit_depth
    actual = [np.frombuffer(plane, dtype)[0] for plane in result.planes]
    expected = convert_to_ycbcr(rgb[::-1], matrix, color_range, bit_depth)
    np.testing.assert_allclose(actual, expected, atol=2 * 2 ** (bit_depth - 8))


def test_10bit_levels_are_not_rounded_to_8_bits(tmp_path):
    frame = av.VideoFrame(64, 16, "yuv420p10le")
    np.frombuffer(frame.planes[0], np.uint16).reshape(16, -1)[:, :64] = np.arange(100, 164)
    for plane in frame.planes[1:]:
        np.frombuffer(plane, np.uint16)[:] = 512
    source = write_video(tmp_path / "a.mkv", [frame], "ffv1", "yuv420p10le")
    (result,) = decode_video(enhance_video(source).enhanced[0])
    np.testing.assert_array_equal(np.frombuffer(result.planes[0], np.uint16)[:64], np.arange(100, 164))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_rotation_aspect_ratio_tags_and_chapters_are_kept(tmp_path, suffix):
    def add_metadata(container):
        container.streams.video[0].set_display_rotation(90)
        container.metadata["title"] = "夜"
        container.set_chapters(
            [{"id": 1, "start": 0, "end": 1, "time_base": Fraction(1, 5), "metadata": {"title": "A"}}]
        )

    source = write_video(tmp_path / f"a.{suffix}", add_streams=add_metadata, sample_aspect_ratio=Fraction(4, 3))
    summary = enhance_video(source)
    assert not summary.sources_by_warning
    with av.open(summary.enhanced[0]) as container:
        assert next(container.decode(video=0)).rotation == 90
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        assert container.metadata["title"] == "夜"
        assert [chapter["metadata"]["title"] for chapter in container.chapters()] == ["A"]


@pytest.mark.parametrize(
    ("suffix", "codec", "pixel_format", "size", "expected"),
    [
        ("mp4", "libx265", "yuv420p10le", (64, 64), ("hevc", "yuv420p10le")),
        ("mov", "prores_ks", "yuv422p10le", (64, 48), ("prores", "yuv422p10le")),
        ("mov", "prores_ks", "yuv444p10le", (64, 48), ("prores", "yuv444p12le")),  # the decoder returns 12 bits
        ("webm", "libvpx-vp9", "yuv420p", (33, 17), ("vp9", "yuv420p")),
        ("webm", "libvpx", "yuv420p", (34, 18), ("vp9", "yuv420p")),
        ("mp4", "mpeg4", "yuv420p", (33, 18), ("h264", "yuv444p")),
        ("mov", "png", "rgb24", (33, 17), ("h264", "yuv444p")),
    ],
)
def test_size_is_kept_in_closest_encoding(tmp_path, suffix, codec, pixel_format, size, expected):
    frames = [create_test_image(0, (4, 4)).repeat(16, 0).repeat(16, 1)[: size[1], : size[0]].copy()] * 2
    source = write_video(tmp_path / f"a.{suffix}", frames, codec, pixel_format)
    summary = enhance_video(source)
    with av.open(summary.enhanced[0]) as container:
        context = container.streams.video[0].codec_context
        assert (context.codec.canonical_name, context.pix_fmt) == expected
    assert np.abs(read_pixels(summary.enhanced[0]) - read_pixels(source)).mean() < 3
    is_changed = expected != (av.Codec(codec, "w").canonical_name, pixel_format)
    assert any("is written as" in warning for warning in summary.sources_by_warning) == is_changed


def test_quality_changes_file_size(tmp_path):
    source = write_video(tmp_path / "a.mp4")
    low, high = (enhance_video(source, None, f"{quality}.mp4", quality=quality).enhanced[0] for quality in (1, 100))
    assert low.stat().st_size < high.stat().st_size


def test_subtitles_are_copied_or_reported(tmp_path):
    source = write_video(tmp_path / "a.mkv", add_streams=add_subtitle)
    assert read_packets(enhance_video(source).enhanced[0], "subtitle") == [(Fraction(1, 20), b"Hello")]
    summary = enhance_video(source, output_name="b.mp4")
    assert summary.sources_by_warning == {"not carried over: subrip subtitles": [source]}
    with av.open(tmp_path / "b.mp4") as container:
        assert "mp4" in container.format.name


def test_data_stream_is_reported(tmp_path):
    source = write_video(tmp_path / "a.mp4", add_streams=lambda container: add_audio(container, "aac"))
    # These handler and sample types turn the audio track into GoPro telemetry.
    source.write_bytes(
        source.read_bytes().replace(b"soun", b"meta").replace(b"mp4a", b"gpmd").replace(b"esds", b"free")
    )
    assert list(enhance_video(source).sources_by_warning) == ["not carried over: data streams"]


@pytest.mark.parametrize("strip_gps", [False, True])
def test_strip_gps_removes_position_tag_and_subtitles(tmp_path, strip_gps):
    def add_position(container):
        container.metadata["location"] = "+48.8584+002.2945/"
        return add_subtitle(container)

    result = enhance_video(write_video(tmp_path / "a.mkv", add_streams=add_position), strip_gps=strip_gps).enhanced[0]
    assert (b"48.8584" in result.read_bytes()) != strip_gps
    assert (b"Hello" in result.read_bytes()) != strip_gps


@pytest.mark.parametrize(("codec", "suffix", "message"), [("aac", "webm", "its aac"), ("libopus", "mov", "its opus")])
def test_conversion_that_would_drop_audio_is_refused(tmp_path, codec, suffix, message):
    source = write_video(tmp_path / "a.mp4", add_streams=lambda container: add_audio(container, codec))
    assert f"{suffix} cannot hold {message} audio" in get_failure(source, output_name=f"out/a.{suffix}")


def test_10bit_video_stays_10bit_in_webm(tmp_path):
    source = write_video(tmp_path / "a.mp4", pix_fmt="yuv420p10le")
    frames = decode_video(enhance_video(source, output_name="b.webm").enhanced[0])
    assert [frame.format.name for frame in frames] == ["yuv420p10le"] * len(FRAMES)


def test_frames_of_another_size_are_scaled_to_the_first(tmp_path):
    parts = [write_video(tmp_path / f"{width}.webm", [FRAMES[0][:, :width].copy()], "libvpx-vp9") for width in (64, 32)]
    with av.open(tmp_path / "a.webm", "w") as container:
        stream = container.add_mux_stream("vp9", 30, width=64, height=48)
        for index, part in enumerate(parts):
            packet = av.Packet(read_packets(part, "video")[0][1])
            packet.stream = stream
            packet.time_base = Fraction(1, 30)
            packet.pts = packet.dts = index
            container.mux(packet)
    summary = enhance_video(tmp_path / "a.webm")
    assert [frame.width for frame in decode_video(summary.enhanced[0])] == [64, 64]
    assert "the frame size changes" in next(iter(summary.sources_by_warning))


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"color_trc": 16}, "HDR video with the PQ transfer function"),
        ({"color_trc": 18}, "HDR video with the HLG transfer function"),
        ({"color_trc": 9}, "transfer function LOG"),
        ({"colorspace": 14}, "matrix 14"),
        ({"flags": av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.global_header}, "interlaced"),
    ],
)
def test_unsupported_video_is_refused_by_name(tmp_path, tags, message):
    assert message in get_failure(write_video(tmp_path / "a.mp4", pix_fmt="yuv420p10le", **tags))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mp4", b"", "the file is empty"),
        ("a.webm", b"not a video", "it is damaged, or is not MP4"),
        ("a.mp4", b"ffconcat version 1.0\nfile other.mp4\n", "it is damaged, or is not MP4"),
        ("a.avi", b"RIFF", "the video type .avi is not supported"),
    ],
)
def test_file_that_is_not_a_supported_container_is_refused(tmp_path, name, content, message):
    write_video(tmp_path / "other.mp4")
    (tmp_path / name).write_bytes(content)
    assert message in get_failure(tmp_path / name)


def test_file_without_video_stream_is_refused(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        container.mux(add_audio(container))
    assert "it has no video stream" in get_failure(tmp_path / "a.mkv")


def test_undecodable_frame_is_refused(tmp_path):
    source = write_video(tmp_path / "a.mp4")
    packet = read_packets(source, "video")[4][1]
    source.write_bytes(source.read_bytes().replace(packet, b"\xff" * len(packet)))
    assert "the video is damaged or truncated after frame" in get_failure(source)


def test_truncated_recording_is_enhanced_with_warning(tmp_path):
    source = write_video(tmp_path / "a.mkv", codec="ffv1", timestamps=range(0, 8000, 1000))
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    summary = enhance_video(source)
    assert "may be truncated" in next(iter(summary.sources_by_warning))
    assert len(decode_video(summary.enhanced[0])) == len(decode_video(source))


def test_frames_with_equal_timestamps_are_kept(tmp_path):
    # Matroska rounds 1/3000 s to 0 ms.
    source = write_video(tmp_path / "a.webm", FRAMES[:3], "libvpx-vp9", timestamps=[0, 1, 300])
    summary = enhance_video(source)
    assert [frame.pts for frame in decode_video(summary.enhanced[0])] == [0, 1, 100]
    assert list(summary.sources_by_warning) == ["timestamps that do not increase were moved forward"]


@pytest.mark.parametrize("seed", range(12))
def test_random_damage_gives_all_frames_or_clear_error(tmp_path, seed):
    suffix = list(CODECS)[seed % len(CODECS)]
    source = write_video(tmp_path / f"a.{suffix}", codec=CODECS[suffix])
    data = np.fromfile(source, np.uint8)
    generator = np.random.default_rng(seed)
    data[generator.integers(len(data), size=6)] = generator.integers(256, size=6)
    data.tofile(source)
    summary = enhance_video(source)
    if summary.enhanced:
        assert len(decode_video(summary.enhanced[0])) == len(decode_video(source))
    else:
        assert "cannot be enhanced" not in get_failure(source)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root may set a real-time policy")
def test_av1_encoder_leaves_no_thread_with_a_real_time_policy(tmp_path):
    policies = set()

    class PolicyRecordingModel(GainModel):
        def forward_with_tone(self, images, tone):
            policies.update(os.sched_getscheduler(thread.id) for thread in psutil.Process().threads())
            return images

    source = write_video(tmp_path / "deep.mkv", codec="ffv1", pix_fmt="yuv420p10le")
    [result_path] = enhance_video(source, PolicyRecordingModel(), "result.webm").enhanced
    with av.open(result_path) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == "av1"
    assert policies | {os.sched_getscheduler(0)} == {os.SCHED_OTHER}
