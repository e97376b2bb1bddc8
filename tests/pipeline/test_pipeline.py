"""One study, created from a built wheel in a path with spaces, and run at a tiny size. Tests modify only copies."""

import json
import os
import re
import shlex
import shutil
import sys
import zipfile

import pandas as pd
import pytest
import yaml
from helpers import (
    ROOT,
    TINY_RECIPE_OVERRIDES,
    create_test_image,
    edit_params,
    read_tree,
    run_command,
    save_image,
    write_pairs,
)

from lowlight.files import read_json
from lowlight.pipeline.lock import read_lock, write_lock

RESULTS = "results/quick/mine"
PIPELINE = sys.executable, "-m", "lowlight.pipeline"


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory):
    base = tmp_path_factory.mktemp("pipeline")
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", base, ROOT)
    with zipfile.ZipFile(next(base.glob("*.whl"))) as wheel:
        wheel.extractall(base / "installed")
    environment = os.environ | {"PYTHONPATH": str(base / "installed")}
    run_command(sys.executable, "-m", "lowlight", "new", "my study", cwd=base, env=environment)
    study_root = base / "my study"

    # What docs/own-data-and-models.md says to do.
    write_pairs(study_root / "data/mine/dark", study_root / "data/mine/bright", 12)
    write_pairs(study_root / "data/other/low", study_root / "data/other/high", 4, first=20)
    for number in range(7, 10):
        save_image(study_root / "theirs" / f"{number}.png", create_test_image(number) // 2)
    (study_root / "weights").mkdir()
    shutil.copyfile(ROOT / "lowlight/weights/gainnet-lol-v1.safetensors", study_root / "weights/theirs.safetensors")
    run_command("lowlight", "use", "quick", "--dataset", "mine", cwd=study_root)
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/own-data-and-models.md").read_text(), re.DOTALL)

    def configure(params):
        for name, value in (item for block in blocks for item in yaml.safe_load(block).items()):
            params[name] = params[name] | value if isinstance(value, dict) else value
        params["benchmark"], params["elsewhere"] = "tiny", ["other"]
        params["seeds"] = params["seeds"][:1]  # test_rows.py trains several folds, without the cost of DVC
        params["profiles"]["quick"]["train"].update(TINY_RECIPE_OVERRIDES)
        params["runs"]["retinexformer"].update(clip="mixed", prs=0.5, perceptual=0.01)

    edit_params(study_root, configure)
    # DVC parses the whole lock after each stage, and the entries of the other profiles are not needed here.
    entries = read_lock(study_root / "dvc.lock")
    write_lock(
        study_root / "dvc.lock", {name: entry for name, entry in entries.items() if name.startswith(("ship", "sizes"))}
    )
    run_command("git", "config", "user.name", "Test", cwd=study_root)
    run_command("git", "config", "user.email", "test@example.com", cwd=study_root)
    commit_all(study_root)
    (base / "first.log").write_text(run_command(*PIPELINE, "study", cwd=study_root).stdout)
    (base / "first-status.log").write_text(run_command("git", "status", "--porcelain", cwd=study_root).stdout)
    return study_root


def commit_all(directory):
    run_command("git", "add", "-A", cwd=directory)
    run_command("git", "commit", "--allow-empty", "-m", "Base", cwd=directory)


def get_documented_command(prefix):
    [line] = re.findall(rf"\| `({prefix}[^`]*)`", (ROOT / "docs/pipeline.md").read_text())
    return shlex.split(line)


@pytest.fixture
def study_copy(finished_study, tmp_path):
    return shutil.copytree(finished_study, tmp_path / finished_study.name)


@pytest.fixture
def study_root(study_copy):
    """A copy whose dvc.lock is committed with every stage, as after `dvc repro`."""
    lock_path = study_copy / "dvc.lock"
    write_lock(lock_path, read_lock(lock_path) | read_json(study_copy / ".cache/ignored-stages.json"))
    commit_all(study_copy)
    return study_copy


def parse_executed_stages(log):
    return re.findall(r"Running stage '(.*?)'", log)


def test_own_data_model_and_outputs_reach_the_tables(finished_study):
    test_table = pd.read_csv(finished_study / RESULTS / "08_evaluate/test.csv")
    assert list(test_table.Method) == [
        "unchanged",
        "gamma",
        "auto-exposure",
        "clahe",
        "retrieval",
        "their-method",
        "their-weights",
        "retinexformer",
        "small-net",
    ]
    assert test_table[["PSNR (dB)", "SSIM", "LPIPS-VGG", "DISTS"]].notna().all().all()
    assert list(test_table.Outcome[-2:]) == ["completed"] * 2
    ablations = pd.read_csv(finished_study / RESULTS / "09_ablations/ablations-test.csv")
    assert set(ablations.Method) == {"small-net"}
    assert (ablations["95% low"] < ablations["95% high"]).all()
    assert list(pd.read_csv(finished_study / RESULTS / "08_evaluate/elsewhere.csv").Method) == [
        "retrieval",
        "retinexformer",
        "small-net",
    ]
    assert "not run" in set(pd.read_csv(finished_study / RESULTS / "09_ablations/claims.csv").Verdict)
    assert (finished_study / RESULTS / "10_figures/training-curves.pdf").exists()


def test_validation_rows_share_the_held_out_fold(finished_study):
    table = pd.read_csv(finished_study / RESULTS / "08_evaluate/validation.csv", index_col="Method")
    assert list(table.index[table.Folds != 0]) == ["their-method"]  # it has test outputs only
    assert table["PSNR (dB)"].drop("their-method").notna().all()
    assert list(pd.read_csv(finished_study / RESULTS / "06_data_audit/folds.csv").Pairs) == [3, 3, 3]


def test_each_run_is_scored_as_soon_as_it_ends(finished_study):
    order = [
        name.partition("@")[0] for name in parse_executed_stages((finished_study.parent / "first.log").read_text())
    ]
    assert [name for name in order if name in ("train", "score")] == ["train", "score"] * 2


def test_the_site_is_linked_and_needs_no_network(finished_study):
    site = finished_study / "outputs/quick/mine/site"
    linked = set(re.findall(r'href="([^"]+\.html)"', (site / "index.html").read_text()))
    assert linked == {page.name for page in site.iterdir()} - {"index.html"}
    assert {name[:2] for name in linked} == {f"{number:02}" for number in range(1, 13)}
    for name in linked:
        page = (site / name).read_text()
        assert not re.search(r"""(src=|<link[^>]*href=|url\()["']?(https?:)?//""", page), name
        assert all(part in page for part in ("<math", "<img", "<details>")), name


def test_study_leaves_the_checkout_clean(finished_study):
    assert (finished_study.parent / "first-status.log").read_text() == ""


def test_second_call_runs_only_the_plan(study_copy):
    assert parse_executed_stages(run_command(*PIPELINE, "study", cwd=study_copy).stdout) == ["plan@quick-mine"]


def test_dvc_repro_after_study_keeps_every_checkpoint(study_copy):
    expected = read_tree(study_copy / "outputs/quick/mine/runs")
    completed_process = run_command("dvc", "repro", "score@quick-mine-0-retinexformer", cwd=study_copy)
    assert "Kept the current checkpoint" in completed_process.stdout
    assert read_tree(study_copy / "outputs/quick/mine/runs") == expected


def test_push_and_pull_with_a_directory_as_remote(study_root):
    checkpoint = study_root / "outputs/quick/mine/runs/small-net/seed-0/model.safetensors"
    expected = checkpoint.read_bytes()
    run_command("dvc", "remote", "add", "--local", "-d", "store", study_root.parent / "store", cwd=study_root)
    run_command("dvc", "push", cwd=study_root)
    for name in ".dvc/cache", "outputs":
        shutil.rmtree(study_root / name)
    run_command("dvc", "pull", cwd=study_root)
    assert checkpoint.read_bytes() == expected


def test_fewer_metrics_without_checkpoints_keep_the_scores(study_root):
    expected = read_tree(study_root / RESULTS / "runs")
    shutil.rmtree(study_root / "outputs")
    edit_params(study_root, lambda params: params.update(metrics=["psnr"]))
    completed_process = run_command(
        "dvc", "repro", "--allow-missing", "score@quick-mine-0-retinexformer", cwd=study_root
    )
    executed_stages = parse_executed_stages(completed_process.stdout)
    assert executed_stages == ["plan@quick-mine", "score@quick-mine-0-retinexformer"]
    assert read_tree(study_root / RESULTS / "runs") == expected


def test_documented_experiment_reruns_one_run_and_outdates_the_reports(study_root):
    with (study_root / "lowlight/training/learner.py").open("a") as file:
        file.write("# A comment retrains nothing.\n")
    run_command("dvc", "commit", "--force", "explain", "analyse", cwd=study_root)
    target = "score@quick-mine-0-retinexformer"  # running the reports again would take minutes
    log = run_command(*get_documented_command("dvc exp run -S"), target, cwd=study_root).stdout
    assert parse_executed_stages(log) == ["plan@quick-mine", "train@quick-mine-0-retinexformer", target]
    outdated_stages = json.loads(run_command("dvc", "status", "--json", cwd=study_root).stdout)
    kinds = {name.partition("@")[0] for name in outdated_stages}
    assert kinds >= {"elsewhere", "report"}
    assert kinds.isdisjoint({"data", "baselines", "train", "score"})
    differences = json.loads(run_command(*get_documented_command("dvc metrics diff"), "--json", cwd=study_root).stdout)
    assert differences["outputs/quick/mine/runs/retinexformer/seed-0/means.json"]["test.psnr"]["diff"] != 0
    run_command(*get_documented_command("dvc plots show"), cwd=study_root)
    assert "small-net" in (study_root / "dvc_plots/index.html").read_text()


def test_documented_temporary_experiment_finds_the_users_data(study_root):
    expected = read_tree(study_root / "data")
    completed_process = run_command(*get_documented_command("dvc exp run --temp"), "data@quick-mine", cwd=study_root)
    assert "data@quick-mine" in parse_executed_stages(completed_process.stdout)
    assert read_tree(study_root / "data") == expected


def test_refresh_lock_keeps_only_the_runs_whose_numbers_agree(study_root):
    for path in list(study_root.glob("results/*/lol-*/pairs.json")):  # their recipes would take minutes to probe
        shutil.rmtree(path.parent)
    commit_all(study_root)
    with (study_root / "lowlight/models/retinexformer.py").open("a") as file:
        file.write("forward_padded = Retinexformer.forward_padded\n")
        file.write("Retinexformer.forward_padded = lambda self, images: forward_padded(self, images) / 2\n")
    error = run_command(*PIPELINE, "refresh-lock", "HEAD", cwd=study_root, expect_success=False).stderr
    assert re.findall(r"runs/(.*)/seed-0: (.*)", error) == [("retinexformer", "weights, curve, tiled output")]
    status = json.loads(
        run_command("dvc", "status", "--json", "train", "score", "elsewhere", "baselines", cwd=study_root).stdout
    )
    assert {re.sub(r"@quick-mine(-0)?", "", name) for name in status} == {
        "train-retinexformer",
        "score-retinexformer",
        "elsewhere-retinexformer-other",
    }
    script = "from lowlight.reports.results import Results; print(*Results.open().changes)"
    # The probe runs no external checkpoint, so such a row is outdated until it is scored again.
    assert run_command(sys.executable, "-c", script, cwd=study_root).stdout == "their-weights retinexformer\n"


@pytest.mark.parametrize(
    ("change", "misspelling"),
    [
        (lambda params: params["runs"]["small-net"].update(options={"widht": 8}), "widht"),
        (lambda params: params.update(metrics=["psrn"]), "psrn"),
    ],
)
def test_invalid_setting_stops_the_pipeline_and_keeps_the_plan(study_root, change, misspelling):
    expected = read_tree(study_root / RESULTS)
    edit_params(study_root, change)
    completed_process = run_command("dvc", "repro", cwd=study_root, expect_success=False)
    assert misspelling in completed_process.stderr
    assert "Traceback" not in completed_process.stderr
    assert parse_executed_stages(completed_process.stdout) == ["plan@quick-mine"]
    assert read_tree(study_root / RESULTS) == expected


def test_every_output_persists():
    for name, stage in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items():
        for kind in "outs", "metrics", "plots":
            for output in stage.get("do", stage).get(kind, ()):
                assert next(iter(output.values()))["persist"], name
