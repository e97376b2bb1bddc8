"""The settings with which photo and video files are enhanced."""

from dataclasses import dataclass, field

from lowlight.errors import InputError
from lowlight.inference.controls import Controls


@dataclass(frozen=True)
class EnhanceOptions:
    """Every setting, besides the model, that changes a result."""

    controls: Controls = field(default_factory=Controls)
    format: str | None = None  # a key of FORMAT_SUFFIXES; None keeps the format of each photo
    quality: int | None = None
    strip_gps: bool = False
    lock_exposure: bool = False

    def __post_init__(self) -> None:
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise InputError(f"--quality must be from 1 to 100, got {self.quality}.")
