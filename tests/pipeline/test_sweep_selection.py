import pytest
from helpers import edit_params

from lowlight.config.loader import load_yaml
from lowlight.errors import InputError
from lowlight.pipeline.plan import validate_settings
from lowlight.study.workspace import Study


@pytest.mark.parametrize("selected", [["rate"], ["rate__0.001"], ["rate__0.001", "rate__0.002", "rate__0.5"]])
def test_plan_refuses_a_stale_selection_until_it_is_rewritten(study_directory, selected):
    sweeps = {"rate": {"extends": "gainnet", "setting": "lr", "values": [0.001, 0.002]}}
    edit_params(study_directory, lambda params: params.update(sweeps=sweeps, selected=selected))
    with pytest.raises(InputError, match="lowlight use"):
        validate_settings(Study.open())
    Study.open().select_profile(None, None)
    assert load_yaml(study_directory / "params.yaml")["selected"] == ["rate__0.001", "rate__0.002"]
    validate_settings(Study.open())
