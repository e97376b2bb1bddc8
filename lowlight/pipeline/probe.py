"""probe.py REFERENCE_DIRECTORY: compute, in the current directory, the numbers that `make refresh-lock` compares.

This one script runs against the package of either revision, so it uses only commands and released Python names.
Inference uses the checkpoints in REFERENCE_DIRECTORY, so that both revisions run the same weights.
"""

import runpy
import sys
import sysconfig
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch.nn.utils import parameters_to_vector

import lowlight

TILED_IMAGE_SHAPE = (803, 1001, 3)  # large enough for every architecture to tile, and in need of padding


def allow_library_weights() -> None:
    """Let release 0.1 read the LPIPS and DISTS weights, whose format `weights_only=True` refuses since torch 2.16."""
    load = torch.load

    def load_file(file: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(file, str) and Path(file).is_relative_to(sysconfig.get_path("purelib")):
            options["weights_only"] = False
        return load(file, *arguments, **options)

    torch.load = load_file  # type: ignore[assignment]


def run_module(module: str, *arguments: str) -> None:
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            raise RuntimeError(exit.code) from exit


def flatten_weights(model: torch.nn.Module) -> np.ndarray:
    return parameters_to_vector(parameter.detach().contiguous() for parameter in model.parameters()).numpy()


def probe_run(name: str, model: str, options: dict, reference_directory: Path, tiles: bool) -> None:
    run_module("lowlight", "train", name, "--device", "cpu")
    checkpoint, reference_checkpoint = (
        next(directory.glob(f"outputs/by-hand/{name}-*/model.safetensors"))
        for directory in (Path(), reference_directory)
    )
    torch.manual_seed(0)
    initial_weights = flatten_weights(lowlight.build_model(model, **options))
    arrays = {"update": flatten_weights(lowlight.load_model(checkpoint, model)) - initial_weights}
    if tiles:
        image = np.random.default_rng(0).random(TILED_IMAGE_SHAPE, np.float32) / 4
        network = lowlight.load_model(reference_checkpoint, model)
        for key, weight in network.state_dict().items():
            if key.endswith(".phase.0.weight"):  # a phase jumps at ±π, so any rounding would show as a difference
                weight.zero_()
        arrays["output"] = lowlight.enhance(image, network, precision="float32")
    np.savez(f"{name}.npz", allow_pickle=False, **arrays)


def main() -> None:
    allow_library_weights()
    for stage in "plan", "data", "baselines":
        run_module("lowlight.pipeline", stage)
    with Path("decoded.json").open("w") as file, redirect_stdout(file):
        run_module("lowlight", "score", "decode/input", "decode/target", "--json")
    networks = []
    for name, recipe in yaml.safe_load(Path("params.yaml").read_bytes())["runs"].items():
        network = recipe["model"], recipe["options"]
        try:
            probe_run(name, *network, Path(sys.orig_argv[-1]), tiles=network not in networks)
        except Exception:  # one recipe that cannot run must not keep the others from being compared
            traceback.print_exc()
        networks.append(network)


if __name__ == "__main__":
    main()
