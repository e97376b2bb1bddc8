"""Expanding the command's arguments to input files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lowlight.errors import InputError
from lowlight.inference.photos.records import ResultRecords
from lowlight.inference.photos.summary import Summary
from lowlight.io.formats import (
    PHOTO_SUFFIXES,
    UNSUPPORTED_IMAGE_SUFFIXES,
    UNSUPPORTED_VIDEO_SUFFIXES,
    VIDEO_MUXERS,
    import_optional_module,
    is_video_path,
)


def collect_input_files(
    sources: Sequence[Path], output: Path, records: ResultRecords, summary: Summary
) -> dict[Path, Path]:
    """Map each input file to its path relative to its argument. Files that are left out are added to `summary`."""
    relative_paths: dict[Path, Path] = {}
    for source in sources:
        if source.is_file():
            relative_paths.setdefault(source.parent.resolve() / source.name, Path(source.name))
        elif source.is_dir():
            directory = source.resolve()
            paths = list(_find_inputs(directory, output.resolve(), records, summary))
            if not paths:
                summary.report_failure(f"{source}: it holds no photos or videos to enhance")
            for path in paths:
                relative_paths.setdefault(path.parent.resolve() / path.name, path.relative_to(directory))
        else:
            summary.report_failure(f"{source}: there is no such file or directory")
    return relative_paths


def validate_input_file(path: Path) -> None:
    """Raise InputError if `path` is not a file, or is a video that cannot be processed here."""
    if not path.is_file():
        raise InputError("it is a broken link or not a regular file")
    if path.suffix.lower() in UNSUPPORTED_VIDEO_SUFFIXES:
        raise InputError(f"the video type {path.suffix.lower()} is not supported; remux it to MP4, MOV, MKV or WebM")
    if is_video_path(path):
        import_optional_module("av", "video")


def _find_inputs(directory: Path, output: Path, records: ResultRecords, summary: Summary) -> Iterator[Path]:
    for path in _list_files(directory, summary):
        suffix = path.suffix.lower()
        if suffix in UNSUPPORTED_IMAGE_SUFFIXES:
            summary.report_failure(f"{path}: the image type {suffix} is not supported")
        elif suffix not in PHOTO_SUFFIXES | VIDEO_MUXERS.keys() | UNSUPPORTED_VIDEO_SUFFIXES:
            summary.other_files.append(path)
        elif _is_result(path, records):
            summary.earlier_results.append(path)
        elif not directory.is_relative_to(output) and path.resolve().is_relative_to(output):
            summary.sources_by_warning["not enhanced, because it is inside the output directory"].append(path)
        else:
            yield path


def _is_result(path: Path, records: ResultRecords) -> bool:
    try:
        return bool(records.find_records(path.resolve()))
    except OSError:  # reported when the file is read as an input
        return False


def _list_files(root: Path, summary: Summary) -> list[Path]:
    """List the files below `root` that are not hidden. Linked directories are followed, and each is visited once."""
    paths = []
    visited = {root}

    def report_error(error: OSError) -> None:
        summary.report_failure(f"{error.filename}: the directory cannot be listed ({error.strerror})")

    for directory, directory_names, filenames in root.walk(on_error=report_error, follow_symlinks=True):
        paths += [directory / name for name in filenames if not name.startswith(".")]
        names = sorted(name for name in directory_names if not name.startswith("."))
        directory_names.clear()
        for name in names:
            target = (directory / name).resolve()
            # A link to a directory that is listed under its own name, or to a parent of `root`, is not followed.
            is_redundant_link = (directory / name).is_symlink() and (
                target.is_relative_to(root) or root.is_relative_to(target)
            )
            if target not in visited and not is_redundant_link:
                visited.add(target)
                directory_names.append(name)
            elif root != target and root.is_relative_to(target):
                summary.sources_by_warning["link to a parent directory is not followed"].append(directory / name)
    return sorted(paths)
