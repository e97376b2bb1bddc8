"""`read_rgb`, the reader for training and scoring."""

import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from photo_helpers import BRIGHT, add_png_chunks, open_image, write_image
from PIL import Image

from lowlight.errors import InputError
from lowlight.io.readers import read_rgb

SRGB_CHROMATICITIES = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)


@pytest.mark.parametrize(
    "chunks",
    [
        {"gAMA": struct.pack(">I", 45455)},
        {"gAMA": struct.pack(">I", 45455), "cHRM": SRGB_CHROMATICITIES},
        {"gAMA": struct.pack(">I", 100000), "sRGB": b"\0"},
        {"cICP": bytes([1, 13, 0, 1])},
    ],
)
def test_png_tagged_as_srgb_is_not_converted(tmp_path, chunks):
    np.testing.assert_array_equal(read_rgb(add_png_chunks(write_image(tmp_path / "a.png", BRIGHT), **chunks)), BRIGHT)


def test_reader_needs_no_imagecodecs_and_imports_no_writer(tmp_path):
    write_image(tmp_path / "a.jpg", icc_profile=imagecodecs.cms_profile("adobergb"))
    Image.fromarray(BRIGHT).save(tmp_path / "b.tif", compression="tiff_lzw")
    (tmp_path / "c.png").write_bytes(imagecodecs.png_encode(BRIGHT * np.uint16(3)))
    script = """
import pathlib, sys
blocked_modules = ["imagecodecs", "lowlight.io.writers", "lowlight.io.exif", "lowlight.inference.photos"]
sys.modules.update(dict.fromkeys(blocked_modules))
from lowlight.io.readers import list_image_files, read_rgb
print(*(read_rgb(path).dtype for path in list_image_files(pathlib.Path(sys.argv[1]))))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "uint8 uint8 uint16\n"


@pytest.mark.parametrize("mode", ["1", "P", "CMYK"])
def test_tiff_of_other_color_mode_is_converted_and_rotated(tmp_path, mode):
    image = Image.fromarray(BRIGHT).convert(mode)
    image.save(tmp_path / "a.tif", tiffinfo={274: 6})
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.tif"), np.rot90(np.asarray(image.convert("RGB")), -1))


def test_cmyk_jpeg_is_converted_to_rgb(tmp_path):
    inks = np.array([[0, 0, 0, 0], [255, 0, 0, 0], [0, 255, 255, 0], [0, 0, 0, 255]], np.uint8)
    patches = np.tile(inks.repeat(16, 0), (16, 1, 1))
    Image.frombytes("CMYK", (64, 16), patches.tobytes()).save(tmp_path / "a.jpg", quality=100)
    expected = [[255, 255, 255], [0, 255, 255], [255, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(read_rgb(tmp_path / "a.jpg")[8, 8::16], expected, atol=2)  # JPEG rounding


@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_without_end_marker_is_read(tmp_path, progressive):
    path = write_image(tmp_path / "a.jpg", BRIGHT, progressive=progressive)
    expected = np.asarray(open_image(path))
    path.write_bytes(path.read_bytes()[:-2])
    np.testing.assert_array_equal(read_rgb(path), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "heic", "tif", "bmp"])
def test_truncated_file_error_names_file_and_cause(tmp_path, suffix):
    path = write_image(tmp_path / f"a.{suffix}", BRIGHT)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=rf"a\.{suffix}: cannot be read \(the \w+ data is (damaged|truncated)"):
        read_rgb(path)


def test_image_above_size_limit_is_refused_before_decoding(tmp_path):
    Image.new("1", (16000, 16000)).save(tmp_path / "a.png", compress_level=1)
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    with pytest.raises(InputError, match="16000×16000 is above the limit of 250"):
        read_rgb(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (BRIGHT, BRIGHT),
        (BRIGHT.astype(">u2"), BRIGHT.astype(np.uint16)),
        (BRIGHT / np.float32(255), BRIGHT * np.uint16(257)),
        (BRIGHT[..., 0], BRIGHT[..., [0, 0, 0]]),
        (BRIGHT[..., :1], BRIGHT[..., [0, 0, 0]]),
    ],
)
def test_npy_is_read_at_its_size_and_channel_order(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.npy"), expected, strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (BRIGHT.astype(np.int64), "expected dtype uint8, uint16 or float, got int64"),
        (np.full((4, 5, 3), 2.0), "expected floats from 0 to 1, got 2 to 2"),
        (np.full((4, 5, 3), np.nan), "expected floats from 0 to 1, got nan"),
        (np.zeros((3, 4, 5), np.uint8), r"expected shape .* got \(3, 4, 5\)"),
        (np.array([{}]), "not a valid NumPy array file"),
    ],
)
def test_invalid_npy_error_names_file_and_cause(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=rf"a\.npy: .*{message}"):
        read_rgb(tmp_path / "a.npy")
