import torch
from helpers import edit_params, run_command
from safetensors.torch import load_file

from lowlight.training import distributed

TORCHRUN = "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29617", "--no-python"


def test_process_without_group_is_the_only_and_main_process():
    assert distributed.get_rank() == 0
    assert distributed.get_world_size() == 1
    assert distributed.is_main_process()


def test_two_resumed_processes_match_one_process(study_directory):
    overrides = {"precision": "float32", "optimiser": "adam", "lr": 1e-3, "batch": 4, "options": {"width": 8}}
    edit_params(study_directory, lambda params: params["runs"]["cidnet"].update(overrides))
    run_command("lowlight", "train", "cidnet")
    (run_directory,) = (study_directory / "outputs/by-hand").iterdir()
    expected = load_file(run_directory.rename(study_directory / "single-process") / "model.safetensors")

    assert "Paused at step 2" in run_command(*TORCHRUN, "lowlight", "train", "cidnet", "--max-minutes", 0).stdout
    assert "Completed 4" in run_command(*TORCHRUN, "lowlight", "train", "cidnet", "--max-minutes", 0).stdout
    actual = load_file(run_directory / "model.safetensors")
    differences = torch.cat([(actual[name] - expected[name]).abs().flatten() for name in expected])
    # Each weight moves by about 2e-3. Adam amplifies rounding errors in the few whose gradient is nearly zero.
    assert differences.mean() < 2e-6
