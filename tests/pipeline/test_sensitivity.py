import numpy as np
import pytest

from lowlight.pipeline import comparison, sensitivity

RUN = {"optimiser": "muon", "schedule": "linear", "lr": 0.001, "steps": 4}


@pytest.mark.parametrize(
    ("other_run", "other_differences", "differences", "expected"),
    [
        (RUN, [], ["weights", "curve"], ["candidate"]),
        (RUN, [], ["weights", "tiled output"], []),
        (RUN, ["weights"], ["weights"], []),
        (RUN | {"optimiser": "adam"}, [], ["weights"], []),
    ],
)
def test_candidate_needs_an_agreeing_run_with_its_optimizer(other_run, other_differences, differences, expected):
    runs = {"candidate": RUN, "other": other_run}
    assert sensitivity.list_candidates(runs, {"candidate": differences, "other": other_differences}) == expected


def write_probe_result(directory, run, update):
    (run_directory := directory / f"outputs/by-hand/{run}-probe-seed-0").mkdir(parents=True)
    (run_directory / "curve.csv").write_text("step,loss\n1,0.5\n")
    np.savez(directory / f"{run}.npz", update=np.array([update]))


@pytest.mark.parametrize(
    ("perturbed_update", "current_first_update", "expected"),
    [(2, 1, ["candidate"]), (1.015, 1, ["candidate"]), (1.005, 1, []), (2, 1.1, [])],
)
def test_difference_is_excused_only_if_base_is_unstable_and_first_step_agrees(
    perturbed_update, current_first_update, expected, tmp_path, monkeypatch
):
    def run_probe(directory, reference_directory):
        write_probe_result(
            directory, "candidate-first", 1 if directory == reference_directory else current_first_update
        )
        write_probe_result(directory, "candidate-perturbed", perturbed_update)

    monkeypatch.setattr(comparison, "export_code", lambda *_: None)
    monkeypatch.setattr(comparison, "write_probe_study", lambda *_: None)
    monkeypatch.setattr(comparison, "run_probe", run_probe)
    write_probe_result(tmp_path / "base", "candidate", 1)
    write_probe_result(tmp_path / "current", "candidate", 1.03)
    runs, differences = {"candidate": RUN, "other": RUN}, {"candidate": ["weights"], "other": []}
    assert (
        sensitivity.find_rounding_differences(
            tmp_path, "HEAD", tmp_path / "base", tmp_path / "current", runs, differences
        )
        == expected
    )
