import importlib.metadata
import re
import sys
import tomllib

import pytest
import yaml
from helpers import ROOT, run_command, write_pairs

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def normalize_name(requirement):
    return re.sub(r"[-_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def run_without_study_extra(*arguments, **options):
    """Run `lowlight` with the modules of the study extra, and of what only it installs, made unimportable."""
    base_distributions, pending = {"lowlight"}, list(PROJECT["dependencies"])
    while pending:
        if (name := normalize_name(pending.pop())) not in base_distributions:
            base_distributions.add(name)
            requirements = [each.requires or () for each in importlib.metadata.distributions(name=name)]
            pending += [text for texts in requirements for text in texts if "extra" not in text.partition(";")[2]]
    blocked_modules = [
        module
        for module, distributions in importlib.metadata.packages_distributions().items()
        if not base_distributions & set(map(normalize_name, distributions)) and module not in sys.stdlib_module_names
    ]
    assert {"dvc", "matplotlib", "pandas"} <= set(blocked_modules)
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); from lowlight.cli import main; main()"
    return run_command(sys.executable, "-c", script, *arguments, **options)


def test_enhance_and_score_need_no_extra(tmp_path):
    write_pairs(tmp_path / "low", tmp_path / "high", 2)
    run_without_study_extra("enhance", "low", "-o", "output", cwd=tmp_path)
    scored = run_without_study_extra("score", "output", "high", "--metrics", "psnr,ssim,lpips_vgg,dists", cwd=tmp_path)
    assert scored.stdout.startswith("2 images")


@pytest.mark.parametrize("arguments", [("new", "another"), ("use", "trial"), ("train", "gainnet")])
def test_study_command_names_the_missing_extra(arguments, study_directory):
    error = run_without_study_extra(*arguments, expect_success=False).stderr
    assert re.fullmatch(r'Error: .*pip install "\.\[study\]"\n', error)


def test_every_file_names_the_same_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={version}"
    assert f"python={version}" in yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]


def test_every_dependency_has_a_constraint():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    extras = [requirement for extra in PROJECT["optional-dependencies"].values() for requirement in extra]
    assert set(map(normalize_name, PROJECT["dependencies"] + extras)) - set(map(normalize_name, lines)) == set()


def test_export_names_the_missing_extra(tmp_path):
    error = run_without_study_extra("export", "gainnet-photo", "-o", "model.onnx", cwd=tmp_path, expect_success=False)
    assert re.fullmatch(r'Error: .*pip install "\.\[export\]"\n', error.stderr)
