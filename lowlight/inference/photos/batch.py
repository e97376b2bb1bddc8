"""Enhancing files: which result goes where, and never at the cost of a file that is not a result."""

import hashlib
import os
import sys
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, replace
from itertools import count
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from lowlight.errors import InputError, validate_choice
from lowlight.files import hash_file, hash_json, write_file_atomically
from lowlight.inference.enhancement import resolve_model
from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos.enhancement import enhance_photo
from lowlight.inference.photos.inputs import collect_input_files, validate_input_file
from lowlight.inference.photos.locking import sample_thumbnails
from lowlight.inference.photos.records import ResultRecord, ResultRecords
from lowlight.inference.photos.summary import Summary, format_failure
from lowlight.inference.tone import estimate_tone
from lowlight.io.decoders.raw import is_raw_file
from lowlight.io.formats import (
    FORMAT_SUFFIXES,
    SUFFIX_FORMATS,
    UNSUPPORTED_IMAGE_SUFFIXES,
    UNSUPPORTED_VIDEO_SUFFIXES,
    VIDEO_MUXERS,
    is_video_path,
)
from lowlight.io.readers import read_photo
from lowlight.io.writers import encode_photo, resolve_format


def parse_format(name: str) -> str:
    """Return the key of FORMAT_SUFFIXES for a format's name or suffix, such as "jpg"."""
    suffix = name.lower().removeprefix(".")
    validate_choice("format", suffix, [known[1:] for known in SUFFIX_FORMATS])
    return SUFFIX_FORMATS[f".{suffix}"]


def enhance_files(
    sources: Sequence[Path],
    output: Path,
    model: nn.Module,
    options: EnhanceOptions | None = None,
    overwrite: bool = False,
    keep_all: bool = False,
    reference_thumbnails: Sequence[Tensor] = (),
) -> Summary:
    """Enhance files and directories into the directory `output`, or one file into `output` if it has a media suffix.

    `overwrite` replaces an earlier result of the same source. `keep_all` numbers a result whose name exists.
    `reference_thumbnails` lock the exposure to other images than `sources`.
    """
    options = options or EnhanceOptions()
    is_file_output = _is_file_output(sources, output)
    if is_file_output:
        options = replace(options, format=_get_file_format(sources[0], output, options.format))
    summary = Summary()
    records = ResultRecords()
    relative_paths = collect_input_files(sources, output, records, summary)
    if options.lock_exposure and relative_paths and not reference_thumbnails:
        reference_thumbnails = sample_thumbnails(list(relative_paths))
    batch = _Batch(model, options, reference_thumbnails, records, summary, overwrite, keep_all)
    if is_file_output:
        batch.enhance_all(dict.fromkeys(relative_paths, output), can_renumber=False)
    else:
        output.mkdir(parents=True, exist_ok=True)
        # Of a RAW file and a TIFF with the same stem, the TIFF keeps its name.
        renamed = {source: _get_output_name(source, path, options.format) for source, path in relative_paths.items()}
        order = sorted(renamed, key=lambda source: renamed[source] != relative_paths[source])
        batch.enhance_all({source: output / renamed[source] for source in order}, can_renumber=True)
    return summary


class _Batch:
    def __init__(
        self,
        model: nn.Module,
        options: EnhanceOptions,
        reference_thumbnails: Sequence[Tensor],
        records: ResultRecords,
        summary: Summary,
        overwrite: bool,
        keep_all: bool,
    ) -> None:
        self.model = resolve_model(model)
        self.options = options
        self.tone = estimate_tone(self.model, reference_thumbnails) if reference_thumbnails else None
        self.records = records
        self.summary = summary
        self.overwrite = overwrite
        self.keep_all = keep_all
        self.settings_hash = _hash_settings(model, options, reference_thumbnails)
        self.input_ids: set[tuple[int, int]] = set()
        self.preferred_keys: set[str] = set()
        self.taken_keys: set[str] = set()

    def enhance_all(self, preferred_paths: dict[Path, Path], can_renumber: bool) -> None:
        self.input_ids = {_get_file_id(source) for source in preferred_paths if source.exists()}
        self.preferred_keys = {_get_name_key(path) for path in preferred_paths.values()}
        for source, preferred_path in tqdm(
            preferred_paths.items(), "Enhancing", unit="file", leave=False, disable=None
        ):
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", module="PIL")  # damaged metadata is reported with its file
                    self._enhance_file(source, preferred_path, can_renumber)
            except InputError as error:
                self.summary.report_failure(format_failure(source, error))
            except OSError as error:
                action = "be read" if error.filename == str(source) else f"be written to {preferred_path.parent}"
                self.summary.report_failure(f"{source}: cannot {action} ({error.strerror or error})")
            except Exception as error:  # such as exhausted memory; the remaining files are still enhanced
                self.summary.report_failure(f"{source}: cannot be enhanced ({type(error).__name__}: {error})")

    def _enhance_file(self, source: Path, path: Path, can_renumber: bool) -> None:
        validate_input_file(source)
        source_hash = hash_file(source)
        if can_renumber:
            path = self._choose_output_path(source, source_hash, path)
        is_replacement = os.path.lexists(path)
        if is_replacement and not self._should_replace(path, source_hash):
            self.summary.up_to_date.append(path)
            return
        with write_file_atomically(path) as temporary_path:
            _create_with_source_permissions(temporary_path, source)
            if is_video_path(source):
                result_warnings = self._write_video(source, temporary_path, VIDEO_MUXERS[path.suffix.lower()])
            else:
                result_warnings = self._write_photo(source, temporary_path)
            result_hash = hash_file(temporary_path)
            # Another program may have written `path` during inference.
            if os.path.lexists(path) and not (is_replacement and self.records.find_records(path)):
                raise InputError(f"{path} was written by another program meanwhile, and is left unchanged")
            self.records.add_record(path.parent, ResultRecord(result_hash, source_hash, self.settings_hash))
        self.summary.enhanced.append(path)
        for warning in result_warnings:
            self.summary.sources_by_warning[warning].append(source)

    def _write_photo(self, source: Path, destination: Path) -> list[str]:
        """Enhance `source` into `destination`, and return the warnings."""
        photo = read_photo(source)
        format_name = resolve_format(photo, self.options.format)
        photo = enhance_photo(photo, self.model, self.options.controls, self.tone)
        encoded = encode_photo(photo, format_name, self.options.quality, self.options.strip_gps)
        destination.write_bytes(encoded.data)
        return encoded.warnings

    def _write_video(self, source: Path, destination: Path, muxer: str) -> list[str]:
        from lowlight.inference.video.enhancement import enhance_video  # imports PyAV, which is optional

        return enhance_video(source, destination, muxer, self.model, self.options, self.tone)

    def _choose_output_path(self, source: Path, source_hash: str, preferred_path: Path) -> Path:
        """Return `preferred_path`, or a numbered variant if that belongs to another source."""

        def is_available(path: Path) -> bool:
            key = _get_name_key(path)
            if key in self.taken_keys or (path != preferred_path and key in self.preferred_keys):
                return False
            if not os.path.lexists(path):
                return True
            if self.keep_all:
                return False
            source_hashes = {record.source_hash for record in self.records.find_records(path)}
            # A file that is not a result is an error, not a reason to number: the output directory may be wrong.
            return source_hash in source_hashes or (not source_hashes and path == preferred_path)

        path = next(filter(is_available, _generate_numbered_paths(preferred_path)))
        self.taken_keys.add(_get_name_key(path))
        if path != preferred_path and not self.keep_all:
            tqdm.write(f"{source} becomes {path}, because {preferred_path.name} is another file's result.", sys.stderr)
        return path

    def _should_replace(self, path: Path, source_hash: str) -> bool:
        """Return False if the existing file `path` is up to date. Raise InputError if it must not be replaced."""
        if path.exists() and _get_file_id(path) in self.input_ids:
            raise InputError(f"its result would replace the input {path}; choose another --output")
        records = self.records.find_records(path)
        if not records:
            raise InputError(
                f"{path} exists and is not a recorded result, so it is left unchanged. It may be an original, an "
                "edited result or a result of lowlight 0.1.0; move it or choose another --output"
            )
        origins = {(record.source_hash, record.settings_hash) for record in records}
        if not self.overwrite and (source_hash, self.settings_hash) not in origins:
            raise InputError(f"{path} is a result of other settings or another source; --overwrite replaces it")
        return self.overwrite


def _is_file_output(sources: Sequence[Path], output: Path) -> bool:
    if output.is_dir():
        return False
    if output.suffix.lower() in {
        *SUFFIX_FORMATS,
        *UNSUPPORTED_IMAGE_SUFFIXES,
        *VIDEO_MUXERS,
        *UNSUPPORTED_VIDEO_SUFFIXES,
    }:
        if len(sources) != 1 or sources[0].is_dir():
            raise InputError(f"--output {output} names a file, which needs exactly one input file.")
        return True
    if output.exists():
        raise InputError(f"--output {output} exists and is not a directory.")
    return False


def _get_file_format(source: Path, output: Path, format_option: str | None) -> str | None:
    """Return the photo format that the suffix of the file `output` selects, or None for a video."""
    if is_video_path(source) and not is_video_path(output):
        raise InputError(f"{source} is a video, so --output must be a directory or end in {', '.join(VIDEO_MUXERS)}.")
    if is_video_path(output) and not is_video_path(source):
        raise InputError(f"--output {output} names a video, and {source} is not an MP4, MOV, MKV or WebM file.")
    format_name = None if is_video_path(output) else parse_format(output.suffix)
    if format_option not in (None, format_name):
        raise InputError(f"--format {format_option.lower()} does not match the suffix of --output {output}.")
    return format_name


def _get_output_name(source: Path, name: Path, format_name: str | None) -> Path:
    if is_video_path(source):
        return name
    if format_name is None and os.access(source, os.R_OK) and source.is_file() and is_raw_file(source):
        format_name = "TIFF"
    if format_name is None or name.suffix.lower() in FORMAT_SUFFIXES[format_name]:
        return name
    return name.with_suffix(FORMAT_SUFFIXES[format_name][0])


def _generate_numbered_paths(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _get_name_key(path: Path) -> str:
    """Return a key that is equal for names that collide on a case-insensitive file system."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _hash_settings(model: nn.Module, options: EnhanceOptions, reference_thumbnails: Sequence[Tensor]) -> str:
    """Hash everything besides its source that determines a result."""
    digest = hashlib.sha256(repr(model).encode())
    for tensor in (*model.state_dict().values(), *reference_thumbnails):
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    controls = [value + 0.0 for value in astuple(options.controls)]  # 0, 0.0 and -0.0 are one setting
    return hash_json([digest.hexdigest(), asdict(options) | {"controls": controls}])


def _create_with_source_permissions(path: Path, source: Path) -> None:
    """Create the empty file `path`, readable by no other user who cannot read `source`."""
    status = source.stat()
    mode = 0o600 | (status.st_mode & 0o066)
    path.touch(mode, exist_ok=False)
    if path.stat().st_gid != status.st_gid and not mode & 0o004:
        path.unlink()  # its group is another one, which must not inherit the access of the source's group
        path.touch(0o600, exist_ok=False)
