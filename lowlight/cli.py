"""The `lowlight` command. Each subcommand imports what it needs, so that help is instant."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lowlight.errors import InputError


def create_app(help: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def run_app(app: typer.Typer) -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f'Error: {error}. This command needs the "study" extra: pip install ".[study]"')


def switch_to_study_package() -> None:
    """In a study that has its own copy of the package, replace this process by the same command on that copy."""
    from lowlight.study.workspace import find_other_package, find_study_root

    if package := find_other_package(find_study_root()):
        search_path = os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-P", "-m", "lowlight", *sys.argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search_path})


app = create_app("Enhance dark photos and videos, score any method's outputs, and train the study's networks.")
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]


@app.command("enhance")
def enhance_photos(
    sources: Annotated[list[Path], Argument(metavar="SRC...", help="Photos, videos, or directories of them.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The directory for the results, or a file for one input.")
    ],
    model: Annotated[str, Option(metavar="NAME_OR_FILE", help="Shipped weights, or a checkpoint.")] = "gainnet-photo",
    exposure: Annotated[float, Option(metavar="EV", help="Stops brighter (or darker) than the model's choice.")] = 0,
    strength: Annotated[float, Option(metavar="S", help="From 0, the input, to 1, the full result.")] = 1,
    shadows: Annotated[
        float, Option(metavar="EV", help="Stops brighter (or darker) in the dark regions only, from -2 to 2.")
    ] = 0,
    lock_exposure: Annotated[
        bool, Option("--lock-exposure", help="One gain for all inputs, as for a time-lapse, a panorama or a burst.")
    ] = False,
    format_name: Annotated[
        str | None,
        Option(
            "--format",
            metavar="F",
            help="For photos: jpg, png, tiff, webp, avif, heic or bmp. By default, the source's.",
        ),
    ] = None,
    quality: Annotated[
        int | None, Option(metavar="Q", help="1 to 100, for video, JPEG, WebP, AVIF and HEIC. Makes photos lossy.")
    ] = None,
    strip_gps: Annotated[bool, Option("--strip-gps", help="Remove the position from the metadata.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results. Never any other file.")] = False,
    own_model: Annotated[str | None, Option(metavar="MODULE:CLASS", help="Your class, for its checkpoint.")] = None,
    device: Device = "auto",
) -> None:
    """Enhance photos and videos. Names, formats, subdirectories and metadata are kept."""
    from lowlight import runtime
    from lowlight.inference.controls import Controls
    from lowlight.inference.options import EnhanceOptions
    from lowlight.inference.photos.batch import enhance_files, parse_format
    from lowlight.models.checkpoints import load_model

    runtime.configure_allocator()
    options = EnhanceOptions(
        controls=Controls(exposure, strength, shadows),
        format=None if format_name is None else parse_format(format_name),
        quality=quality,
        strip_gps=strip_gps,
        lock_exposure=lock_exposure,
    )
    loaded_model = load_model(model, own_model).to(runtime.resolve_device(device))
    summary = enhance_files(sources, output, loaded_model, options, overwrite)
    print(*summary.format_lines(output), sep="\n")
    if summary.failures:
        raise InputError(f"{len(summary.failures)} file(s), named above, were skipped.")


@app.command("export")
def export_onnx(
    model: Annotated[str, Argument(metavar="MODEL", help="Shipped weights, or a checkpoint.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export. Never any other file.")] = False,
    own_model: Annotated[str | None, Option(metavar="MODULE:CLASS", help="Your class, for its checkpoint.")] = None,
) -> None:
    """Export a model to ONNX, for any height and width. It can take over a minute."""
    from lowlight.inference.export import export_model
    from lowlight.models.checkpoints import load_model

    psnr = export_model(load_model(model, own_model), output, overwrite)
    print(f"Wrote {output}. Its output is at least {psnr:.0f} dB from PyTorch's on the test images.")


@app.command("score")
def score_outputs(
    outputs: Annotated[Path, Argument(help="A directory of any method's outputs.")],
    targets: Annotated[
        Path | None, Argument(help="A directory of targets with the same names. Without it, the metric is niqe.")
    ] = None,
    metrics: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="With TARGETS, psnr,psnr_gt_mean,ssim by default. "
            "Also: ssim_gt_mean, lpips_vgg, lpips_alex, dists, niqe, and your own as module:function.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the means and every image's scores as JSON.")] = False,
) -> None:
    """Score a directory of outputs by the study's protocol."""
    from statistics import fmean

    from lowlight import runtime
    from lowlight.metrics import NO_REFERENCE_METRICS, PIXEL_METRICS, get_metric
    from lowlight.study.image_scores import score_directory

    runtime.configure_allocator()
    if metrics is None:
        metric_names = list(NO_REFERENCE_METRICS if targets is None else PIXEL_METRICS)
    else:  # import paths are case-sensitive
        metric_names = [name.strip() if ":" in name else name.strip().lower() for name in metrics.split(",")]
    images = score_directory(outputs, targets, metric_names)
    means = {name: fmean(image[name] for image in images) for name in metric_names}
    if as_json:
        print(json.dumps({"count": len(images), "mean": means, "images": images}, indent=1))
    else:
        print(f"{len(images)} images")
        for name, mean in means.items():
            print(f"{name:<12}  {mean:.{get_metric(name).decimals + 1}f}")


@app.command("train")
def train_run(
    run: Annotated[str, Argument(help="A run of params.yaml.")],
    profile: Annotated[str | None, Option(help="By default, the one that params.yaml selects.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="A directory of pairs, in place of data/<dataset>.")
    ] = None,
    dataset: Annotated[str | None, Option(help="The dataset's name; by default DIR's, or the profile's.")] = None,
    seed: int = 0,
    max_minutes: Annotated[float, Option(min=0, help="Pause then; the same command carries on.")] = math.inf,
    device: Device = "auto",
) -> None:
    """Train one run outside the pipeline, and score it. It also runs under torchrun."""
    switch_to_study_package()
    import re

    from lowlight import runtime
    from lowlight.study import runs
    from lowlight.study.workspace import Study

    runtime.configure_allocator()
    if data and not dataset:
        dataset = "-".join(re.findall(r"\w+", data.absolute().name.lower())) or "own"
    study = Study.open(profile, dataset)
    study.validate_paths()
    with runtime.open_process_group(runtime.resolve_device(device)) as process_device:
        runs.train_standalone(study, run, seed, data, process_device, max_minutes)


@app.command("download")
def download_study_inputs(
    profile: Annotated[str | None, Option(help="By default, the one that params.yaml selects.")] = None,
    dataset: Annotated[str | None, Option(help="Another dataset than the profile's.")] = None,
) -> None:
    """Fetch the CLIP and VGG weights and the datasets of the selected runs, so that they need no network."""
    switch_to_study_package()
    from lowlight.study.prefetch import prefetch_study
    from lowlight.study.workspace import Study

    for path in dict.fromkeys(prefetch_study(Study.open(profile, dataset))):
        print(path)


@app.command("use")
def select_profile(
    profile: Annotated[str | None, Argument(help="quick, trial, laptop, long, paper, or your own.")] = None,
    dataset: Annotated[str | None, Option(help="Another dataset than the profile's.")] = None,
) -> None:
    """Set the profile in params.yaml, with its dataset, seeds and runs."""
    switch_to_study_package()
    from lowlight.study.workspace import Study

    settings = Study.open().select_profile(profile, dataset).settings
    print(f"{settings.profile} on {settings.dataset}: {len(settings.selected)} run(s), seeds {settings.seeds}")


@app.command("new")
def create_new_study(directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")]) -> None:
    """Copy the whole study into a new directory."""
    from lowlight.study.scaffold import create_study

    create_study(directory)
    print(f"The study is in {directory}. Run `dvc repro` or `jupyter lab` there.")


def main() -> None:
    run_app(app)
