"""Export of a model as one ONNX file, which is compared with PyTorch before it is written."""

import os
from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.errors import InputError
from lowlight.files import write_file_atomically
from lowlight.inference.enhancement import enhance, resolve_model
from lowlight.metrics.pixel import compute_psnr

EXTRA_MODULES = ("onnx", "onnx_ir", "onnxscript", "onnxruntime")
PRODUCER_NAME = "lowlight"
MIN_PSNR_DB = 50
# As (height, width). None is the traced size. They need no padding, reflection and replication, and the two long ones
# expose a branch on either length.
CHECKED_SIZES = ((64, 96), (131, 77), (1, 1), (3, 50), (9, 2051), (2051, 9))


def export_model(model: nn.Module | str | Path, path: str | Path, overwrite: bool = False) -> float:
    """Write `model` to the ONNX file `path`, and return its lowest PSNR in dB against `enhance` in float32.

    The graph maps a (1, 3, H, W) float32 image from 0 to 1 to the enhanced image, for any H and W. `overwrite`
    replaces an earlier export, and no other file. If the PSNR is below `MIN_PSNR_DB`, nothing is written.
    """
    _import_extra_modules()
    from lowlight.inference.export_graph import convert_model

    path = Path(path)
    _validate_output_path(path, overwrite)
    cpu_model = deepcopy(resolve_model(model)).to("cpu", torch.float32).eval()
    try:
        proto = convert_model(cpu_model)
        proto.producer_name = PRODUCER_NAME
        proto.ClearField("producer_version")
        serialized_model = proto.SerializeToString()
    except Exception as error:  # the tracer, the exporter and the model's own code raise many exception types
        raise InputError(f"Cannot export the model with a dynamic height and width: {_format_cause(error)}") from error
    psnr = _verify_outputs(serialized_model, cpu_model)
    _validate_output_path(path, overwrite)  # a file may have appeared during the conversion
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialized_model)
    return psnr


def _import_extra_modules() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime's official builds upload usage events by default
    try:
        for name in EXTRA_MODULES:
            import_module(name)
    except ImportError as error:
        raise InputError(f'{error}. Export needs the "export" extra: pip install ".[export]"') from error


def _validate_output_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"--output must name a file with the suffix .onnx, got {path}.")
    if not os.path.lexists(path):
        return
    if not _is_earlier_export(path):
        raise InputError(
            f"{path} exists and is not an earlier export, so it is left unchanged. Move it or choose another --output."
        )
    if not overwrite:
        raise InputError(f"{path} is an earlier export; --overwrite replaces it.")


def _is_earlier_export(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return path.is_file() and onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER_NAME
    except DecodeError:
        return False


def _verify_outputs(serialized_model: bytes, model: nn.Module) -> float:
    """Return the lowest PSNR in dB of the graph against `model` over `CHECKED_SIZES`, or raise InputError."""
    run_graph = _load_graph(serialized_model)
    psnrs: list[float] = []
    for height, width in CHECKED_SIZES:
        image = _create_dark_image(height, width)
        try:
            expected = enhance(image, model, precision="float32")
        except (RuntimeError, ValueError) as error:
            if not psnrs:
                raise InputError(f"The model fails in PyTorch at {width}×{height}: {_format_cause(error)}") from error
            continue  # a custom model may have a minimum size
        actual = run_graph(image)
        if actual.shape != expected.shape or not actual.isfinite().all():
            raise InputError(f"The ONNX output at {width}×{height} is not a finite image of that size.")
        psnrs.append(compute_psnr(actual, expected))
        if psnrs[-1] < MIN_PSNR_DB:
            raise InputError(
                f"The ONNX output at {width}×{height} is {psnrs[-1]:.1f} dB from PyTorch's, below the required "
                f"{MIN_PSNR_DB} dB. The model may branch on the image's size, or be random in evaluation mode."
            )
    return min(psnrs)


def _load_graph(serialized_model: bytes) -> Callable[[Tensor], Tensor]:
    """Return a function that applies the graph to a (1, 3, H, W) image, in ONNX Runtime on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # fatal: every error is also raised
    # ONNX Runtime's exception types have no common base class below Exception.
    try:
        session = onnxruntime.InferenceSession(serialized_model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot load the exported model: {_format_cause(error)}") from error

    def run_graph(image: Tensor) -> Tensor:
        try:
            return torch.from_numpy(session.run(None, {session.get_inputs()[0].name: image.numpy()})[0])
        except Exception as error:
            height, width = image.shape[2:]
            raise InputError(f"ONNX Runtime fails at {width}×{height}: {_format_cause(error)}") from error

    return run_graph


def _create_dark_image(height: int, width: int) -> Tensor:
    """Return a deterministic (1, 3, height, width) image from 0 to 1: smooth shadows, a few highlights, and noise."""
    generator = torch.Generator().manual_seed(0)
    scene = F.interpolate(torch.rand(1, 3, 6, 6, generator=generator) ** 4, (height, width), mode="bilinear")
    return 0.5 * scene + 0.04 * torch.rand(scene.shape, generator=generator)


def _format_cause(error: BaseException) -> str:
    """Return the first line of the innermost cause of `error`. The exporter's own messages span pages."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
