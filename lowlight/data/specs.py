"""The table of built-in datasets. To add a dataset, add its `DatasetSpec` to `DATASETS`."""

from collections.abc import Callable
from dataclasses import dataclass

SAMPLE_SUFFIX = "-sample"  # `<name>-sample` has the layout of `<name>`, and its content is not validated
RETINEXFORMER_LINKS = "the links in the README of https://github.com/caiyuanhao1998/Retinexformer"

_SMID_TEST_NUMBERS = (7, 9, 10, 12, 13, 20, 36, 37, 39, *range(47, 53), 65, 66, 75, 76, 78, 83, 88, 91, 92, 99,
                      *range(103, 108), 129, 139, 145, 147, 151, 153, 154, 157, 166, 167, 169, 170, 172, 175, 177,
                      180, 181, 191, 196)  # fmt: skip
SMID_TEST_SCENES = frozenset(f"{number:04}" for number in _SMID_TEST_NUMBERS)
SDSD_INDOOR_TEST_SCENES = frozenset(f"pair{number}" for number in (1, 4, 9, 11, 19, 21))
SDSD_OUTDOOR_TEST_SCENES = frozenset(
    f"MVI_{number:04}" for number in (898, 906, 928, 975, 997, 1001, 1003, 1026, 1030, 1032)
)


@dataclass(frozen=True)
class SceneLayout:
    """A layout with one directory of BGR `.npy` frames for each scene."""

    directory_names: tuple[str, str]  # of the inputs and the targets, casefolded
    is_test_scene: Callable[[str], bool]
    has_target_per_frame: bool = False  # otherwise all frames of a scene share one target


@dataclass(frozen=True)
class DownloadSpec:
    repository: str  # a Hugging Face dataset
    revision: str
    archive: str | None = None  # None if the repository contains the image files themselves
    sha256: str | None = None  # of `archive`


@dataclass(frozen=True)
class ExpectedContent:
    """Properties that do not depend on a copy's layout, file names or lossless encoding. None is not validated."""

    pair_counts: tuple[int, int] | None = None  # training (validation included) and test
    test_mean_levels: tuple[float, float] | None = None  # of the test inputs and the test targets, from 0 to 255
    test_scenes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class DatasetSpec:
    """The layout, source and content of a dataset. The defaults describe a user's own dataset."""

    layout: SceneLayout | None = None  # None for input and target directories whose images match by name
    subset: str | None = None  # the casefolded name of its directory in a download that contains several datasets
    has_scene_directories: bool = False  # whether the first component of a pair's name is its scene
    download: DownloadSpec | None = None
    manual_source: str | None = None  # where a user can download it
    generator: str | None = None  # `module:function` that writes it to a directory; imported on first use
    expected_content: ExpectedContent | None = None
    is_synthetic: bool = False  # whether it is simulated for a demonstration, so that its scores are not evidence
    is_mixture: bool = False  # whether it consists of crops of other datasets, which leakage detection cannot match


DATASETS = {
    "quick": DatasetSpec(generator="lowlight.data.synthetic:write_quick_dataset", is_synthetic=True),
    "photo-mix": DatasetSpec(has_scene_directories=True, is_mixture=True),
    "lol-v1": DatasetSpec(
        download=DownloadSpec(
            "geekyrakshit/LoL-Dataset",
            "bdef22d0f5803da8775114496a6689333265e157",
            "lol_dataset.zip",
            "419fddc48958cd0f5599939ee0248852a37ceb8bb738c9b9525e95b25a89de9a",
        ),
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent((485, 15), (15.146, 114.912)),
    ),
    "lol-v2-real": DatasetSpec(
        subset="real_captured",
        download=DownloadSpec("okhater/lolv2-real", "db2979107f7c22d372c6e4f1b06fd6203069af0a"),
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent((689, 100), (14.201, 94.045)),
    ),
    "lol-v2-synthetic": DatasetSpec(
        subset="synthetic",
        download=DownloadSpec("okhater/lolv2-synthetic", "2fe16f9ebde66b20df7222999f53843f68c61aa4"),
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent((900, 100), (53.983, 122.793)),
    ),
    "mit-5k": DatasetSpec(manual_source=RETINEXFORMER_LINKS, expected_content=ExpectedContent((4500, 500))),
    "sid": DatasetSpec(
        layout=SceneLayout(("short_sid2", "long_sid2"), lambda scene: scene.startswith("1")),
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent((2099, 598)),
    ),
    "smid": DatasetSpec(
        layout=SceneLayout(("smid_lq_np", "smid_long_np"), SMID_TEST_SCENES.__contains__),
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent(test_scenes=SMID_TEST_SCENES),
    ),
    "sdsd-indoor": DatasetSpec(
        layout=SceneLayout(("input", "gt"), SDSD_INDOOR_TEST_SCENES.__contains__, has_target_per_frame=True),
        subset="indoor_static_np",
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent(test_scenes=SDSD_INDOOR_TEST_SCENES),
    ),
    "sdsd-outdoor": DatasetSpec(
        layout=SceneLayout(("input", "gt"), SDSD_OUTDOOR_TEST_SCENES.__contains__, has_target_per_frame=True),
        subset="outdoor_static_np",
        manual_source=RETINEXFORMER_LINKS,
        expected_content=ExpectedContent(test_scenes=SDSD_OUTDOOR_TEST_SCENES),
    ),
}


def get_dataset_spec(name: str) -> DatasetSpec:
    """Return the spec of a built-in dataset, only its layout for `<name>-sample`, or else the default spec."""
    if name in DATASETS:
        return DATASETS[name]
    base_spec = DATASETS.get(name.removesuffix(SAMPLE_SUFFIX), DatasetSpec())
    return DatasetSpec(layout=base_spec.layout, subset=base_spec.subset)
