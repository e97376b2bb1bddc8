from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import create_test_image, save_image

from lowlight.files import write_text
from lowlight.reports import findings as findings_module
from lowlight.reports.findings import Findings
from lowlight.study.workspace import Study

CURRENT_TABLE = pd.DataFrame({"value": [2]})


@pytest.fixture
def outputs(study_directory, monkeypatch):
    """The displayed texts and figures, in a study with the recorded files `audit/scores.csv` and `audit/scores.png`."""
    write_text(study_directory / "results/laptop/lol-v1/audit/scores.csv", "value\n1\n")
    save_image(study_directory / "results/laptop/lol-v1/audit/scores.png", create_test_image(0))
    outputs = []
    monkeypatch.setattr(findings_module, "display_text", outputs.append)
    monkeypatch.setattr(findings_module, "display", outputs.append)
    return outputs


def test_recorded_table_precedes_current_table_and_both_are_labeled(outputs):
    Findings(Study.open(), "audit").display_tables("scores", CURRENT_TABLE, lambda rows: outputs.extend(rows.value))
    assert outputs == ["▸ Recorded on lol-v1 (real photos):", 1, "▸ Measured on quick (synthetic pairs):", 2]


def test_recorded_figure_is_displayed_below_its_label(outputs, study_directory):
    Findings(Study.open(), "audit").display_recorded_figure("scores")
    label, figure = outputs
    assert "Recorded on lol-v1" in label
    assert figure.data == (study_directory / "results/laptop/lol-v1/audit/scores.png").read_bytes()


@pytest.mark.parametrize(("dataset_name", "show_recorded"), [("quick", False), ("lol-v1", True)])
def test_recorded_files_are_omitted_if_disabled_or_measured_again(outputs, dataset_name, show_recorded):
    findings = Findings(Study.open(dataset=dataset_name), "audit", show_recorded)
    findings.display_recorded_figure("scores")
    findings.display_tables("scores", CURRENT_TABLE, lambda rows: outputs.extend(rows.value))
    assert outputs == [f"▸ {findings.current_label}:", 2]


def test_absent_recorded_table_is_reported_by_relative_path(outputs):
    display_table = Mock()
    Findings(Study.open(), "audit").display_tables("absent", CURRENT_TABLE, display_table)
    assert outputs[0].startswith("results/laptop/lol-v1/audit/absent.csv does not exist.")
    display_table.assert_called_once_with(CURRENT_TABLE)
