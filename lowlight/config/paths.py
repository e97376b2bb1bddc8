"""Resolution of the files that settings and records name."""

from pathlib import Path

PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "weights"


def resolve_dependency(root: Path, name: str) -> Path:
    """Return the file that `name` denotes: pretrained weights by their name, or a path relative to `root`."""
    pretrained_path = PRETRAINED_DIRECTORY / f"{name}.safetensors"
    return pretrained_path if pretrained_path.is_file() else root / name
