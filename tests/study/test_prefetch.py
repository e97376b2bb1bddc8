from pathlib import Path

from helpers import edit_params, run_command


def test_download_lists_existing_weights_that_an_offline_run_then_finds(study_directory, monkeypatch):
    edit_params(study_directory, lambda params: params.update(selected=["retinexformer-visual-prs"], metrics=["dists"]))
    paths = [Path(line) for line in run_command("lowlight", "download").stdout.splitlines()]
    assert [path.parents[2].name for path in paths[:-1]] == [
        "models--timm--vit_base_patch32_clip_224.openai",
        "models--timm--vgg16.tv_in1k",
    ]
    assert paths[-1].samefile(study_directory / "data" / "quick")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "Completed" in run_command("lowlight", "train", "retinexformer-visual-prs").stdout
