"""The widget of notebook 12: upload or name a photo, preview its result, and save or download it at full size."""

import io
import re
import shutil
import tempfile
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import cv2
import ipywidgets
import numpy as np
from PIL import Image
from torch import Tensor

from lowlight.errors import InputError
from lowlight.inference.controls import MAX_SHADOW_STOPS, Controls
from lowlight.inference.enhancement import DEFAULT_MODEL
from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos.batch import enhance_files
from lowlight.inference.photos.enhancement import create_photo_thumbnails, enhance_photo
from lowlight.inference.tone import estimate_tone
from lowlight.io.formats import is_video_path
from lowlight.io.icc import to_srgb
from lowlight.io.photo import Photo
from lowlight.io.readers import read_photo
from lowlight.ops.conversion import to_tensor
from lowlight.reports import plots
from lowlight.reports.file_transfer import DownloadButton, UploadButton
from lowlight.reports.notebook import format_html_text
from lowlight.reports.widgets import InteractiveFigure, create_dropdown, create_slider
from lowlight.study.workspace import Study

MAX_PREVIEW_SIZE = 900
MAX_NAME_PART_BYTES = 90  # for the photo's stem and for the model's name; a filename has at most 255 bytes


class PhotoPanel:
    """The photo is the typed path if there is one, else the last upload, else `sample_image`."""

    def __init__(
        self, study: Study, sample_image: np.ndarray, path: str | Path | None, output_directory: str | Path
    ) -> None:
        """`sample_image` is uint8 (H, W, 3). `path` and `output_directory` are absolute or relative to the study."""
        self.study = study
        self.output_directory = Path(output_directory)
        self._temporary_directory = tempfile.TemporaryDirectory()  # deleted when the kernel stops
        self._work_directory = Path(self._temporary_directory.name)
        self._sample_path = self._work_directory / "sample.png"
        Image.fromarray(sample_image).save(self._sample_path)
        checkpoints = study.list_checkpoints()
        self._load_model = cache(lambda name: study.load_model(checkpoints[name]))
        self._reference_thumbnails: list[Tensor] = []  # of the photo to which the exposure is locked

        self.upload_button = UploadButton(self._work_directory, self._show_status)
        self.path_box = ipywidgets.Text(
            str(path or ""), description="or its path", placeholder="relative to the study", continuous_update=False
        )
        self.model_dropdown = create_dropdown("Model", list(checkpoints))
        self.exposure_slider = create_slider("Exposure", 0, -3, 3)
        self.shadows_slider = create_slider("Shadows", 0, -MAX_SHADOW_STOPS, MAX_SHADOW_STOPS)
        self.strength_slider = create_slider("Strength", 1, 0, 1, 0.05)
        self.lock_checkbox = ipywidgets.Checkbox(description="Lock exposure")
        self.save_button = ipywidgets.Button(description="Save in the study")
        self.download_button = DownloadButton(self._create_download)
        self.status_box = ipywidgets.HTML()
        self.warning_box = ipywidgets.HTML()
        self.save_button.on_click(lambda _: self._write_result(self.output_directory, "Saved {path}"))
        self.upload_button.observe(lambda _: self.path_box.set_trait("value", ""), "value")
        self.figure = InteractiveFigure(
            self._draw_preview,
            {
                "upload": self.upload_button,
                "path": self.path_box,
                "model": self.model_dropdown,
                "exposure": self.exposure_slider,
                "shadows": self.shadows_slider,
                "strength": self.strength_slider,
                "lock_exposure": self.lock_checkbox,
            },
        )

    def show(self) -> None:
        """Display the controls and the preview."""
        self.figure.show(self.warning_box, ipywidgets.HBox([self.download_button, self.save_button, self.status_box]))

    def _resolve_source(self) -> tuple[Path, str]:
        """Return the path of the selected photo, and the name by which the user knows it."""
        if text := self.path_box.value.strip():
            return self.study.root / Path(text).expanduser(), text
        source = self.upload_button.value or self._sample_path
        return source, source.name

    def _get_controls(self) -> Controls:
        sliders = self.exposure_slider, self.strength_slider, self.shadows_slider
        return Controls(*(round(slider.value, 2) for slider in sliders))

    def _show_status(self, text: str) -> None:
        self.status_box.value = format_html_text(text)

    def _draw_preview(self, model: str, lock_exposure: bool, **_: object) -> None:
        self._show_status("")  # it described the previous photo or settings
        if not lock_exposure:
            self._reference_thumbnails = []
        warning = (
            f"Warning: {model} has seen the photos of one dataset only, and can make others worse. "
            f"Use {DEFAULT_MODEL} for your own photos."
        )
        self.warning_box.value = "" if model == DEFAULT_MODEL else format_html_text(warning, "b")
        source, source_name = self._resolve_source()
        try:
            input_photo = _read_reduced_photo(source, source.stat().st_mtime_ns if source.exists() else 0)
        except InputError as error:
            raise InputError(str(error).replace(str(source), source_name)) from None
        if lock_exposure and not self._reference_thumbnails:
            self._reference_thumbnails = create_photo_thumbnails(input_photo)
        loaded_model = self._load_model(model)
        tone = estimate_tone(loaded_model, self._reference_thumbnails) if lock_exposure else None
        controls = self._get_controls()
        output_photo = enhance_photo(input_photo, loaded_model, controls, tone)
        # The filename is not in a title, because the font of the figure lacks most scripts.
        frames = {"Input": input_photo.frames[0], f"{model}, {controls.exposure:+.1f} stops": output_photo.frames[0]}
        plots.show_images(
            {title: to_tensor(to_srgb(frame.pixels, frame.icc_profile)) for title, frame in frames.items()}
        )
        self._show_status(f"Showing {source_name}")

    def _create_download(self) -> Path | None:
        directory = self._work_directory / "download"
        shutil.rmtree(directory, ignore_errors=True)
        return self._write_result(directory, "Sent {name} to the browser")

    def _write_result(self, directory: Path, status_template: str) -> Path | None:
        """Enhance the photo at full size into `directory`. Show the status, and return the path, or None on failure."""
        self._show_status("Working…")
        source_name = self.path_box.value
        try:
            source, source_name = self._resolve_source()
            model_name = self.model_dropdown.value
            _reject_video(source)
            options = EnhanceOptions(self._get_controls(), lock_exposure=self.lock_checkbox.value)
            # `enhance_files` names a result after its source, and prints the failures that it also returns.
            with tempfile.TemporaryDirectory() as staging_directory, redirect_stderr(io.StringIO()):
                renamed_source = Path(staging_directory) / format_result_name(source, model_name, options)
                shutil.copy(source, renamed_source)
                summary = enhance_files(
                    [renamed_source],
                    self.study.root / directory,
                    self._load_model(model_name),
                    options,
                    keep_all=True,
                    reference_thumbnails=self._reference_thumbnails,
                )
            if summary.failures:
                raise InputError(summary.failures[0].partition(f"{renamed_source.name}: ")[2])
        except Exception as error:  # Jupyter does not display the traceback of a callback
            self._show_status(f"No result for {source_name}: {getattr(error, 'strerror', None) or error}")
            return None
        [result_path] = summary.enhanced
        status = status_template.format(path=directory / result_path.name, name=result_path.name)
        self._show_status("; ".join([status, *summary.sources_by_warning]))
        return result_path


def format_result_name(source: Path, model_name: str, options: EnhanceOptions) -> str:
    """Return a filename with the stem and suffix of `source`, the model, the exposure, and other changed controls."""
    parts = source.stem, re.sub(r"[^\w.-]+", "-", model_name)
    stem, model = (part.encode()[:MAX_NAME_PART_BYTES].decode(errors="ignore") for part in parts)
    controls = options.controls
    labels = [stem, model, f"{controls.exposure:+z.1f}ev"]
    if controls.shadows:
        labels.append(f"shadows{controls.shadows:+.1f}")
    if controls.strength != 1:
        labels.append(f"strength{controls.strength:.2f}")
    if options.lock_exposure:
        labels.append("locked")
    return "_".join(labels) + source.suffix


def _reject_video(source: Path) -> None:
    if is_video_path(source):
        raise InputError("This notebook takes photos. For a video, run `lowlight enhance VIDEO -o DIRECTORY`.")


@lru_cache(2)
def _read_reduced_photo(source: Path, modification_time: int) -> Photo:
    """Return the first frame, at most `MAX_PREVIEW_SIZE` a side. `modification_time` is part of the cache key."""
    _reject_video(source)
    photo = read_photo(source, first_frame_only=True)
    frame = photo.frames[0]
    scale = min(1, MAX_PREVIEW_SIZE / max(frame.pixels.shape))
    size = [max(1, round(scale * length)) for length in frame.pixels.shape[1::-1]]

    def resize_samples(samples: np.ndarray) -> np.ndarray:
        return np.atleast_3d(cv2.resize(np.ascontiguousarray(samples), size, interpolation=cv2.INTER_AREA))

    alpha = None if frame.alpha is None else resize_samples(frame.alpha)
    return replace(photo, frames=[replace(frame, pixels=resize_samples(frame.pixels), alpha=alpha)])
