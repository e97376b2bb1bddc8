import pytest
from helpers import write_pairs

from lowlight.data.dataset import Dataset
from lowlight.data.downloads import ensure_dataset
from lowlight.data.specs import DATASETS, DatasetSpec, ExpectedContent, get_dataset_spec
from lowlight.errors import InputError


def write_example_dataset(directory):
    write_pairs(directory / "subset/test/low", directory / "subset/test/high", 2)
    write_pairs(directory / "other/test/low", directory / "other/test/high", 1)


@pytest.mark.parametrize("name", ["custom", "custom-sample", "quick-sample"])
def test_custom_name_has_default_spec(name):
    assert get_dataset_spec(name) == DatasetSpec()


def test_sample_has_only_the_layout_of_its_dataset():
    expected = DatasetSpec(layout=DATASETS["sdsd-indoor"].layout, subset="indoor_static_np")
    assert get_dataset_spec("sdsd-indoor-sample") == expected


def test_table_entry_suffices_to_generate_locate_and_validate_a_dataset(tmp_path, monkeypatch):
    spec = DatasetSpec(
        subset="subset", generator="test_specs:write_example_dataset", expected_content=ExpectedContent((0, 3))
    )
    monkeypatch.setitem(DATASETS, "example", spec)
    ensure_dataset("example", tmp_path / "data")
    with pytest.raises(InputError, match="it has 0 training and 2 test pairs, expected 0 and 3"):
        Dataset.from_directory("example", tmp_path / "data", tmp_path / "cache")
