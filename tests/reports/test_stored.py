import pytest
from helpers import edit_params, write_result
from report_helpers import create_test_rows

from lowlight.files import write_json, write_text
from lowlight.reports.results import Results
from lowlight.study.workspace import Study

# training.json of the run `cidnet` as release 0.1 stored it.
RELEASE_TRAINING_RECORD = {
    "format": 1,
    "model": {"name": "cidnet", "options": {"width": 16}},
    "commit": "564cd67-dirty",
    "recipe": {
        "model": "cidnet",
        "options": {"width": 16},
        "seed": 0,
        "steps": 1000,
        "epochs": None,
        "batch": 4,
        "crop": 64,
        "augment": "flips",
        "mixup": 0.0,
        "prs": 0.0,
        "optimiser": "muon",
        "lr": 0.002,
        "final_lr": 1e-06,
        "schedule": "linear",
        "warmup": 20,
        "ema": 0.0,
        "max_gradient_norm": 1.0,
        "l1": 1.0,
        "edge": 50.0,
        "perceptual": 0.01,
        "ssim": 0.5,
        "hvi": 1.0,
        "vgg": "vgg16",
        "clip": "none",
        "clip_weight": 0.01,
        "clip_model": "ViT-B-32-quickgelu",
        "clip_size": 64,
        "precision": "auto",
        "compile": False,
        "check_every": 25,
        "validations": 5,
    },
    "data": "90c2603f0430ce53",
    "source": "19c7aca84223b93d",
    "step": 1000,
    "seconds": 464.1337669150016,
    "outcome": "completed",
    "message": "Completed 1000 steps.",
    "hardware": "cpu (x86_64 AVX512, 1 threads)",
    "precision": "bfloat16",
}
RELEASE_SCORES = """image,split,scene,psnr,psnr_gt_mean,ssim,lpips_vgg,dists,mse_exposure,mse_colour,mse_rest
test/1,test,scene-83,{psnr},21.5693,0.842081,0.281338,0.137952,0.00218997,0.000579435,0.0065485
test/22,test,scene-84,22,23,0.8,0.3,0.1,0.002,0.0005,0.006
train/2,validation,scene-1,5,23,0.8,0.3,0.1,0.002,0.0005,0.006
"""


def test_release_results_without_scoring_and_data_records_keep_their_scores(study_directory):
    workspace = Study.open("laptop")
    run_directory = study_directory / "results/laptop/lol-v1/runs/cidnet/seed-0"
    write_json(run_directory / "training.json", RELEASE_TRAINING_RECORD)
    write_text(run_directory / "scores.csv", RELEASE_SCORES.format(psnr=20))
    write_text(run_directory / "curve.csv", "step,loss\n25,0.5\n")
    write_text(study_directory / "results/laptop/lol-v1/references/gamma/scores.csv", RELEASE_SCORES.format(psnr=10))

    results = Results(workspace)
    run_row, baseline_row = results.summarize_scores(methods=["cidnet", "gamma"]).to_dict("records")
    assert run_row["PSNR (dB)"] == 21
    assert run_row["SSIM"] == pytest.approx(0.8210405, abs=1e-12)
    assert run_row["Steps"] == "1000"
    assert run_row["Outcome"] == "1 completed, 2 not run"
    assert baseline_row["PSNR (dB)"] == 16
    assert results.compute_difference("cidnet", "gamma", "psnr").estimate == 5
    assert list(results.curves.loss) == [0.5]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"prs": 0.5}, "prs (was 0.0)"), ({"lr": 0.1}, "lr (was 0.002)"), ({"options": {"width": 8}}, "width (was 16)")],
)
def test_run_is_described_by_its_record_and_marked_after_an_edit(study_directory, changes, expected):
    edit_params(study_directory, lambda params: params.update(selected=["cidnet", "gainnet"], metrics=["psnr"]))
    trained_recipe = Study.open().settings.resolve_recipe("cidnet")
    for run in "cidnet", "gainnet":
        write_result(Study.open(), run, create_test_rows(20), 0)
    edit_params(study_directory, lambda params: params["runs"]["cidnet"].update(changes))
    results = Results(Study.open())
    assert results.get_recipe("cidnet") == trained_recipe
    table = results.summarize_scores(methods=results.runs)
    assert dict(zip(table.Method, table["Changed since"], strict=True)) == {
        "cidnet (outdated)": expected,
        "gainnet": "",
    }
    assert list(results.tabulate_differences([("gainnet", "cidnet")]).Against) == ["cidnet (outdated)"]


def test_rows_are_marked_after_a_change_of_code_or_data(study_directory, monkeypatch):
    workspace = Study.open()
    write_result(workspace, "gamma", create_test_rows(10))
    write_result(workspace, "cidnet", create_test_rows(20), 0)
    assert Results(workspace).changes == {}
    with monkeypatch.context() as patch:
        patch.setattr("lowlight.study.provenance.hash_package", lambda: "edited")
        assert Results(workspace).changes == {"gamma": ["scoring code"], "cidnet": ["code"]}
    write_json(
        workspace.results_directory / "data.json",
        {"hash": "other pairs", "settings": workspace.get_dataset_settings()},
    )
    assert Results(workspace).changes == {"gamma": ["data"], "cidnet": ["data"]}


def test_seeds_of_different_recipes_are_not_averaged(study_directory):
    edit_params(study_directory, lambda params: params.update(seeds=[0, 1], selected=["cidnet"], metrics=["psnr"]))
    write_result(Study.open(), "cidnet", create_test_rows(10), 0)
    edit_params(study_directory, lambda params: params["runs"]["cidnet"].update(lr=0.1))
    write_result(Study.open(), "cidnet", create_test_rows(20), 1)
    [row] = Results(Study.open()).summarize_scores(methods=["cidnet"]).to_dict("records")
    assert row["Method"] == "cidnet"
    assert row["PSNR (dB)"] == 20
    assert row["Outcome"] == "1 not run, 1 completed"
