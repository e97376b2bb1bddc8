"""`lowlight enhance` on batches: which files are read, written, kept and reported."""

import csv
import os
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import create_test_image, get_external_data_path, save_image
from photo_helpers import (
    BRIGHT,
    DARK,
    IDENTITY_MODEL,
    AutoExposure,
    compute_error,
    get_failure,
    open_image,
    run_enhance,
    write_dng,
)
from torch import nn
from typer.testing import CliRunner

from lowlight.cli import app
from lowlight.errors import InputError
from lowlight.inference.controls import Controls
from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos import batch
from lowlight.inference.photos.batch import enhance_files
from lowlight.inference.photos.records import RECORDS_FILENAME
from lowlight.inference.photos.summary import Summary
from lowlight.io.readers import read_photo, read_rgb


def enhance_sources(*sources, output, model=IDENTITY_MODEL, overwrite=False, **options):
    return enhance_files(sources, output, model, EnhanceOptions(**options), overwrite)


def list_names(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*") if path.is_file())


def read_manifest(directory):
    return list(csv.DictReader((directory / "MANIFEST.tsv").read_text("utf-8").splitlines(), delimiter="\t"))


@pytest.fixture
def source(tmp_path):
    return save_image(tmp_path / "in/a.png", DARK)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lowlight.runtime.configure_allocator", lambda: None)
    return lambda *arguments: CliRunner().invoke(app, ["enhance", "--device", "cpu", *arguments])


def test_made_files_match_their_manifest(output):
    directory = get_external_data_path("photos/made")
    references = np.load(directory / "expected.npz")
    assert len(enhance_sources(directory, output=output).failures) == 3
    for row in read_manifest(directory):
        if row["expected key"]:
            name = row["file"]
            expected = references[row["expected key"]]
            tolerance = float(row["tolerance"])
            original = read_photo(directory / name)
            result = read_photo(output / name)
            assert result.format == original.format, name
            assert result.frames[0].pixels.dtype == expected.dtype, name
            assert result.frames[0].icc_profile == original.frames[0].icc_profile, name
            np.testing.assert_array_equal(result.frames[0].alpha, original.frames[0].alpha)
            assert compute_error(read_rgb(directory / name), expected) <= tolerance, name
            # A lossy format is compressed a second time.
            assert compute_error(read_rgb(output / name), expected) <= 1.5 * tolerance, name


def test_public_files_keep_size_and_bit_depth(output):
    directory = get_external_data_path("photos/public")
    for row in read_manifest(directory):
        original = read_photo(directory / row["file"])
        pixels = original.frames[0].pixels
        assert row["right result"].startswith(f"{pixels.shape[1]}x{pixels.shape[0]}")
        if pixels.size < 10**7:  # encoding the 12-megapixel HEIC takes longer than all other tests here
            result = read_photo(enhance_sources(directory / row["file"], output=output).enhanced[0])
            assert result.bit_depth == original.bit_depth, row["file"]
            assert (result.frames[0].alpha is None) == (original.frames[0].alpha is None), row["file"]
            assert compute_error(result.frames[0].pixels, pixels) < 2, row["file"]


def test_command_keeps_subdirectories_and_reports_each_failure(tmp_path, invoke):
    save_image(tmp_path / "my photos/trip/夜 1.JPG", DARK, format="JPEG")
    (tmp_path / "my photos/bad.png").write_text("x")
    result = invoke("my photos", "absent.jpg", "-o", "out", "--exposure", "-0.5")
    assert str(result.exception) == "2 file(s), named above, were skipped."
    assert "bad.png: cannot be read (it is not in a supported image format)" in result.stderr
    assert "absent.jpg: there is no such file" in result.stderr
    assert read_rgb(tmp_path / "out/trip/夜 1.JPG").mean() > 2 * DARK.mean()


def test_command_applies_format_and_quality_and_prints_warnings(tmp_path, invoke):
    save_image(tmp_path / "a.png", np.dstack([DARK, DARK[..., 0]]))
    result = invoke("a.png", "-o", "out", "--format", "JPG", "--quality", "50", "--strip-gps")
    assert f"not carried over: transparency (composited on white)\n  {tmp_path / 'a.png'}" in result.stdout
    assert open_image(tmp_path / "out/a.jpg").quantization[0][:3] == [16, 11, 10]  # table K.1 of the JPEG standard


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in/a.png", "-o", "out", "--format", "gif"], "Unknown format 'gif'"),
        (["in/a.png", "-o", "out", "--quality", "0"], "--quality must be from 1 to 100, got 0"),
        (["in/a.png", "-o", "b.png", "--format", "jpg"], "does not match the suffix"),
        (["in/a.png", "-o", "out", "--strength", "1.5"], "Strength must be from 0 to 1, got 1.5"),
        (["in/a.png", "-o", "out", "--shadows", "nan"], "Shadows must be from -2 to 2 stops, got nan"),
        (["in/a.png", "-o", "b.mp4"], "names a video"),
        (["a.mp4", "-o", "b.png"], "is a video, so --output must be a directory or end in .mp4"),
        (["a.mp4", "-o", "b.avi"], "is a video, so --output must be a directory or end in .mp4"),
        (["in/a.png", "-o", "b.gif"], "Unknown format 'gif'"),
        (["in/a.png", "-o", "out", "--device", "tpu"], "'tpu'"),
        (["in", "-o", "b.png"], "needs exactly one input file"),
    ],
)
def test_command_rejects_invalid_options_before_writing(tmp_path, source, invoke, arguments, message):
    assert message in str(invoke(*arguments).exception)
    assert list(tmp_path.iterdir()) == [source.parent]


@pytest.mark.parametrize(("device_name", "expected"), [("cpu", "cpu"), ("auto", "meta")])
def test_device_option_selects_model_device(source, invoke, monkeypatch, device_name, expected):
    monkeypatch.setattr("lowlight.runtime.get_default_device", lambda: torch.device("meta"))
    enhance_files_mock = Mock(return_value=Summary())
    monkeypatch.setattr(batch, "enhance_files", enhance_files_mock)
    assert invoke("in/a.png", "-o", "out", "--device", device_name).exit_code == 0
    model = enhance_files_mock.call_args.args[2]
    assert next(model.parameters()).device.type == expected


def test_command_passes_controls(source, invoke, monkeypatch):
    enhance_files_mock = Mock(return_value=Summary())
    monkeypatch.setattr(batch, "enhance_files", enhance_files_mock)
    invoke("in", "-o", "out", "--exposure", "2", "--strength", "0.5", "--shadows", "-1", "--lock-exposure")
    expected = EnhanceOptions(Controls(exposure=2, strength=0.5, shadows=-1), lock_exposure=True)
    assert enhance_files_mock.call_args.args[3] == expected


def test_lock_exposure_gives_readable_inputs_one_gain(source, output):
    save_image(source.with_name("b.png"), BRIGHT // 3)
    source.with_name("c.png").write_text("damaged")
    summary = enhance_sources(source.parent, output=output, model=AutoExposure(), lock_exposure=True)
    assert len(summary.failures) == 1
    # The common gain brings the mean of both photos to 0.4.
    assert read_rgb(output / "a.png").mean() == pytest.approx(0.4 * 255 * 2 / 3, rel=0.03)
    assert read_rgb(output / "b.png").mean() == pytest.approx(0.4 * 255 * 4 / 3, rel=0.03)


def test_locked_result_is_up_to_date_only_for_the_same_inputs(source, output):
    second, third = (save_image(source.with_name(f"{seed}.png"), create_test_image(seed)) for seed in (1, 2))
    enhance_sources(source, second, output=output, lock_exposure=True)
    (output / "1.png").unlink()
    resumed = enhance_sources(second, source, output=output, lock_exposure=True)
    assert resumed.up_to_date == [output / "a.png"]
    assert resumed.enhanced == [output / "1.png"]
    assert "other settings" in enhance_sources(source, third, output=output, lock_exposure=True).failures[0]


def test_lock_exposure_without_readable_input_names_the_cause(source, output):
    source.write_bytes(b"")
    with pytest.raises(InputError, match=r"a\.png: cannot be read \(the file is empty\)"):
        enhance_sources(source, output=output, lock_exposure=True)


def test_output_file_suffix_selects_format(tmp_path, source):
    enhance_sources(source, output=tmp_path / "new/result.webp")
    assert open_image(tmp_path / "new/result.webp").format == "WEBP"


@pytest.mark.parametrize("output_name", ["in", "link", "in/a.png"])
def test_overwrite_does_not_replace_input(tmp_path, source, output_name):
    (tmp_path / "link").symlink_to(source.parent)
    original = source.read_bytes()
    assert (
        "would replace the input" in enhance_sources(source, output=tmp_path / output_name, overwrite=True).failures[0]
    )
    assert source.read_bytes() == original


def test_overwrite_does_not_replace_result_that_is_also_input(source, output):
    enhance_sources(source, output=output)
    assert (
        "would replace the input"
        in enhance_sources(source, output / "a.png", output=output, overwrite=True).failures[0]
    )


@pytest.mark.parametrize("output_name", ["out", "out/a.png"])
@pytest.mark.parametrize("is_edited_result", [False, True])
def test_overwrite_does_not_replace_unrecorded_file(tmp_path, source, output, output_name, is_edited_result):
    if is_edited_result:
        enhance_sources(source, output=output)
    original = save_image(output / "a.png", create_test_image(1)).read_bytes()
    assert (
        "is not a recorded result" in enhance_sources(source, output=tmp_path / output_name, overwrite=True).failures[0]
    )
    assert (output / "a.png").read_bytes() == original


def test_overwrite_does_not_replace_tiff_beside_raw_file(tmp_path):
    original = save_image(tmp_path / "shot.tif", create_test_image(1)).read_bytes()
    enhance_sources(write_dng(tmp_path / "shot.dng"), output=tmp_path, overwrite=True)
    assert (tmp_path / "shot.tif").read_bytes() == original


def test_file_created_during_inference_is_not_replaced(source, output):
    class WritingModel(nn.Module):
        def forward(self, images):
            (output / "a.png").write_text("other")
            return images

    enhance_sources(source, output=output, model=WritingModel())
    assert (output / "a.png").read_text() == "other"


@pytest.mark.parametrize(("source_mode", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644), (0o777, 0o644)])
def test_result_is_no_more_readable_than_source(source, source_mode, expected):
    source.chmod(source_mode)
    previous_umask = os.umask(0o022)
    try:
        assert run_enhance(source)[0].stat().st_mode & 0o777 == expected
    finally:
        os.umask(previous_umask)


def test_result_of_same_source_and_settings_is_up_to_date(source, output):
    enhance_sources(source, output=output, controls=Controls(0, 1, 0))
    with (output / RECORDS_FILENAME).open("a") as file:
        file.write('\n{"result_hash": "trunc')
    assert enhance_sources(source, output=output, controls=Controls(-0.0, 1.0, 0.0)).up_to_date == [output / "a.png"]


@pytest.mark.parametrize(
    "change",
    [
        {"controls": Controls(exposure=1)},
        {"controls": Controls(strength=0.5)},
        {"controls": Controls(shadows=1)},
        {"lock_exposure": True},
        {"quality": 9},
        {"strip_gps": True},
        {"model": nn.Sigmoid()},
    ],
)
def test_result_of_other_settings_needs_overwrite(source, output, change):
    enhance_sources(source, output=output)
    assert "--overwrite replaces it" in enhance_sources(source, output=output, **change).failures[0]
    assert enhance_sources(source, output=output, overwrite=True, **change).enhanced == [output / "a.png"]
    assert enhance_sources(source, output=output, **change).up_to_date == [output / "a.png"]


def test_result_of_other_weights_is_not_up_to_date(source, output):
    enhance_sources(source, output=output, model=nn.Conv2d(3, 3, 1))
    assert "other settings" in enhance_sources(source, output=output, model=nn.Conv2d(3, 3, 1)).failures[0]


@pytest.mark.parametrize("overwrite", [False, True])
def test_second_card_with_same_path_gets_numbered_result(tmp_path, output, overwrite):
    for seed in 0, 1, 1:
        enhance_sources(
            save_image(tmp_path / "card/IMG.png", create_test_image(seed)), output=output, overwrite=overwrite
        )
    assert list_names(output) == ["IMG-2.png", "IMG.png"]
    np.testing.assert_array_equal(read_rgb(output / "IMG.png"), create_test_image(0))
    np.testing.assert_array_equal(read_rgb(output / "IMG-2.png"), create_test_image(1))


def test_inputs_of_one_batch_get_distinct_names(tmp_path, output):
    sources = [
        save_image(tmp_path / name, create_test_image(seed))
        for seed, name in enumerate(["x/a.png", "y/A.png", "z/a-2.png"])
    ]
    assert len(enhance_sources(*sources, tmp_path / "x", output=output).enhanced) == 3
    for seed, name in enumerate(["a.png", "A-3.png", "a-2.png"]):
        np.testing.assert_array_equal(read_rgb(output / name), create_test_image(seed))


def test_keep_all_numbers_every_result(source, output):
    for _ in range(2):
        enhance_files([source], output, IDENTITY_MODEL, keep_all=True)
    assert list_names(output) == ["a-2.png", "a.png"]


def test_earlier_results_inside_input_directory_are_not_enhanced(source, output):
    enhance_sources(source, output=source.parent / "brighter")
    assert enhance_sources(source.parent, output=output).earlier_results == [source.parent / "brighter/a.png"]
    assert list_names(output) == ["a.png"]


def test_unrecorded_files_inside_nested_output_directory_are_reported(source):
    unrecorded = save_image(source.parent / "out/b.png", create_test_image(1))
    summary = enhance_sources(source.parent, output=unrecorded.parent)
    assert summary.sources_by_warning == {"not enhanced, because it is inside the output directory": [unrecorded]}


def test_linked_directories_are_followed_once(tmp_path, source, output):
    save_image(tmp_path / "card/b.png", create_test_image(1))
    for link, target in {"in/linked": "card", "in/loop": "in", "in/parent": ".", "card/loop": "card"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    enhance_sources(source.parent, output=output)
    assert list_names(output) == ["a.png", "linked/b.png"]


def test_unsupported_and_unknown_files_are_reported(source, output):
    for name in "b.jxl", "c.txt", "d.txt":
        (source.parent / name).touch()
    (source.parent / "e.jpg").symlink_to("absent")
    summary = enhance_sources(source.parent, output=output)
    assert summary.failures == [
        f"{source.parent / 'b.jxl'}: the image type .jxl is not supported",
        f"{source.parent / 'e.jpg'}: it is a broken link or not a regular file",
    ]
    assert "Ignored 2 file(s) that are not of a known image or video type: 2 .txt." in summary.format_lines(output)


def test_read_only_format_needs_format_option(tmp_path):
    source = save_image(tmp_path / "a.ppm", DARK)
    assert "PPM cannot be written; choose another --format" in get_failure(source)
    np.testing.assert_array_equal(open_image(run_enhance(source, format="PNG")[0]), DARK)


@pytest.mark.parametrize(("name", "magic"), [("a.nrw", b"*\0"), ("a.unknown", b"*\0"), ("a.orf", b"RO")])
def test_raw_file_is_developed_at_full_size_with_exif(tmp_path, name, magic):
    result, _ = run_enhance(write_dng(tmp_path / name, magic))
    assert result.name == "a.tif"
    assert read_rgb(result).shape == (48, 72, 3)
    assert open_image(result).getexif()[271] == "Maker"
    assert 50706 not in open_image(result).getexif()  # DNGVersion


def test_interruption_leaves_no_file(source, output, monkeypatch):
    written_sizes = []

    def interrupt(*arguments):
        written_sizes.extend(path.stat().st_size for path in output.iterdir())
        raise KeyboardInterrupt

    monkeypatch.setattr(batch.ResultRecords, "add_record", interrupt)
    with pytest.raises(KeyboardInterrupt):
        enhance_sources(source, output=output)
    assert len(written_sizes) == 1
    assert written_sizes[0] > 0  # the temporary file was on disk at the interruption
    assert list(output.iterdir()) == []


@pytest.mark.parametrize(("module", "name", "extra"), [("pillow_heif", "a.heic", "heic"), ("rawpy", "a.dng", "raw")])
def test_missing_extra_is_named(tmp_path, source, monkeypatch, module, name, extra):
    shutil.copy(run_enhance(source, format="HEIF")[0], tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f'"{extra}" extra'):
        read_photo(tmp_path / name)
