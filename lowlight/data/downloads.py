"""Download or generation of a built-in dataset whose directory does not exist."""

import pkgutil
import shutil
from collections import Counter
from pathlib import Path

from lowlight.data.layouts import find_pairs
from lowlight.data.specs import DATASETS, DownloadSpec, get_dataset_spec
from lowlight.errors import InputError
from lowlight.files import create_directory_atomically, hash_file


def ensure_dataset(name: str, directory: Path) -> None:
    """Generate or download the dataset `name` unless `directory` exists. The directory is created atomically."""
    if directory.exists():
        return
    if directory.is_symlink():
        raise InputError(f"{directory} links to {directory.readlink()}, which does not exist.")
    spec = get_dataset_spec(name)
    if spec.generator:
        with create_directory_atomically(directory) as staging_directory:
            pkgutil.resolve_name(spec.generator)(staging_directory)
    elif spec.download:
        with create_directory_atomically(directory) as staging_directory:
            try:
                _download_files(spec.download, staging_directory)
                if spec.expected_content and spec.expected_content.pair_counts:
                    _validate_pair_counts(name, staging_directory, spec.expected_content.pair_counts)
            except Exception as error:  # the Hub client's exceptions have no common base class
                alternative = f" or from {spec.manual_source}" if spec.manual_source else ""
                raise InputError(
                    f"Cannot download {name}: {error}\nGet it from https://huggingface.co/datasets/"
                    f"{spec.download.repository}{alternative}, and unpack it in {directory}."
                ) from error
    elif spec.manual_source:
        raise InputError(
            f"{name} must be downloaded manually. Get it from {spec.manual_source}, and unpack it in {directory}."
        )
    else:
        available_names = [
            key for key, other in DATASETS.items() if other.generator or other.download or other.manual_source
        ]
        raise InputError(
            f"{directory} does not exist. Put your input and target directories in it, "
            f"or choose from: {', '.join(available_names)}."
        )


def _download_files(download: DownloadSpec, directory: Path) -> None:
    from huggingface_hub import HfApi

    hub = HfApi()
    if download.archive:
        archive = hub.hf_hub_download(
            download.repository, download.archive, repo_type="dataset", revision=download.revision
        )
        if hash_file(Path(archive)) != download.sha256:
            raise InputError(f"{archive} does not have the pinned SHA-256; delete it before you retry.")
        shutil.unpack_archive(archive, directory, "zip")
    else:
        snapshot = hub.snapshot_download(download.repository, repo_type="dataset", revision=download.revision)
        verification = hub.verify_repo_checksums(download.repository, repo_type="dataset", revision=download.revision)
        corrupt_paths = [mismatch["path"] for mismatch in verification.mismatches] + verification.missing_paths
        if corrupt_paths:
            raise InputError(
                f"{corrupt_paths[0]} in {snapshot} fails its checksum; delete that directory before you retry."
            )
        shutil.copytree(snapshot, directory)


def _validate_pair_counts(name: str, directory: Path, expected_counts: tuple[int, int]) -> None:
    counts = Counter(pair.split for pair in find_pairs(name, directory))
    if (counts["train"], counts["test"]) != expected_counts:
        raise InputError(
            f"it has {counts['train']} training and {counts['test']} test pairs, expected {expected_counts}."
        )
