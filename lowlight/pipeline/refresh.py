"""`make refresh-lock`: keeping results current across a change to the code that does not change their numbers."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lowlight.config.references import BASELINES
from lowlight.errors import InputError, format_item_list
from lowlight.files import format_json, write_json
from lowlight.pipeline import comparison, plan
from lowlight.pipeline.lock import read_lock, write_lock
from lowlight.pipeline.sensitivity import find_rounding_differences
from lowlight.pipeline.stages import has_current_scores, has_current_training
from lowlight.study.provenance import (
    BASELINES_KEY,
    EQUIVALENCE_FILE,
    METRICS_KEY,
    CurrentSource,
    Record,
    hash_recipe,
    list_scoring_keys,
)
from lowlight.study.records import (
    is_cross_dataset_current,
    read_cross_dataset_records,
    read_score_columns,
    read_scoring_record,
    read_training_record,
)
from lowlight.study.workspace import Study

REAL_PAIR_COUNT = 8  # of each dataset in data/


def refresh_results(root: Path, base: str) -> None:
    """Probe revision `base` and the working tree, record where they agree, and update dvc.lock for those results."""
    studies = list(_open_studies(root))
    trainings = {
        directory: record
        for study in studies
        for directory in sorted(study.results_directory.glob("runs/*/seed-*"))
        if (record := read_training_record(directory))
    }
    if not trainings:
        raise InputError(f"There are no runs in {root / 'results'} to refresh.")
    source, records = CurrentSource(root), [item for study in studies for item in _list_records(study)]
    stale_keys = {key for record, keys in records for key in keys if not source.matches(record["source"], key)}
    recipes = {hash_recipe(record["recipe"]): record["recipe"] for record in trainings.values()}
    # The probe's settings need at least one run.
    recipes = {key: recipes[key] for key in sorted(stale_keys & recipes.keys()) or list(recipes)[:1]}
    runs = {key: comparison.shorten_recipe(recipe) for key, recipe in recipes.items()}
    metric_names = _list_probed_metrics(studies, source)
    real_pairs = {study.data_directory: _sample_real_pairs(study) for study in studies if study.data_directory.exists()}
    with tempfile.TemporaryDirectory() as directory:
        revisions = {Path(directory) / "base": base, Path(directory) / "current": None}
        base_directory, current_directory = revisions
        for probe_directory, revision in revisions.items():
            print(f"Probing {len(recipes)} recipe(s) on {revision or 'the working tree'}.", flush=True)
            comparison.export_code(root, revision, probe_directory)
            pairs = [pair for pairs in real_pairs.values() for pair in pairs]
            comparison.write_probe_study(root, probe_directory, runs, metric_names, pairs)
            comparison.run_probe(probe_directory, base_directory)
        differences = comparison.find_differences(base_directory, current_directory, recipes)
        for key in find_rounding_differences(root, base, base_directory, current_directory, runs, differences):
            differences[key] = []
        base_record = read_scoring_record(next(base_directory.glob("results/*/*/references/unchanged")))
    assert base_record is not None

    _write_equivalences(root, records, base_record, [key for key, names in differences.items() if not names])
    lock = read_lock(root / "dvc.lock")
    updated_count = sum(_refresh_entries(lock, study) for study in studies)
    write_lock(root / "dvc.lock", lock)
    print(f"Refreshed {updated_count} entries of dvc.lock.")

    source = CurrentSource(root)
    problems = [f"{key}: {', '.join(differences[key])}" for key in (METRICS_KEY, BASELINES_KEY) if differences[key]]
    for path, record in trainings.items():
        if not source.matches(record["source"], key := hash_recipe(record["recipe"])):
            reason = ", ".join(differences[key]) or f"it was not current at {base}"
            problems.append(f"{path.relative_to(root).as_posix()}: {reason}")
    if problems:
        raise InputError(
            f"These differ, and stay records of their commits until they run again:{format_item_list(problems)}"
        )
    print(f"All {len(trainings)} run(s) agree with {base}.")


def _open_studies(root: Path) -> Iterator[Study]:
    profiles = Study.open().settings.profiles
    for path in sorted(root.glob("results/*/*/pairs.json")):
        if path.parent.parent.name in profiles:
            yield Study.open(path.parent.parent.name, path.parent.name)


def _list_result_directories(study: Study) -> list[Path]:
    return [*study.results_directory.glob("references/*"), *study.results_directory.glob("runs/*/seed-*")]


def _list_probed_metrics(studies: list[Study], source: CurrentSource) -> list[str]:
    """Return the selected metrics that other versions of the code have stored. The base may lack a newer metric."""
    stored_columns = {
        column
        for study in studies
        for directory in _list_result_directories(study)
        if (record := read_scoring_record(directory)) and record["source"] != source.hash
        for column in read_score_columns(directory)
    }
    return [name for name in studies[0].settings.metrics if name in stored_columns] or ["psnr"]


def _sample_real_pairs(study: Study) -> list[tuple[Path, Path]]:
    dataset = study.load_dataset_index()
    return [(dataset.root / pair.input, dataset.root / pair.target) for pair in dataset.sample_pairs(REAL_PAIR_COUNT)]


def _write_equivalences(
    root: Path, records: list[tuple[Record, list[str]]], base_record: Record, agreeing_keys: list[str]
) -> None:
    """List, for each key, the stored source hashes that were current at the base revision and still are."""
    current, base = CurrentSource(root), CurrentSource(root, base_record["source"])
    equivalents = defaultdict(set)
    for record, keys in records:
        # Release 0.1 hashed its code by another rule, and is recognized by its records, which have no environment.
        is_of_release = "environment" not in base_record and "environment" not in record
        for key in keys:
            was_current = is_of_release or base.matches(record["source"], key)
            if current.matches(record["source"], key) or (was_current and key in agreeing_keys):
                equivalents[key].add(record["source"])
    sources = {key: sorted(hashes - {current.hash}) for key, hashes in sorted(equivalents.items())}
    write_json(root / EQUIVALENCE_FILE, {"source": current.hash, "equivalents": sources})


def _list_records(study: Study) -> Iterator[tuple[Record, list[str]]]:
    """Yield each stored record, with the keys of the probes that vouch for it."""
    for retrieval_record in read_cross_dataset_records(study.cross_dataset_retrieval_directory, None).values():
        yield retrieval_record, list_scoring_keys({"training": None})
    for directory in _list_result_directories(study):
        if record := read_scoring_record(directory):
            yield record, list_scoring_keys(record)
        if training := read_training_record(directory):
            yield training, [hash_recipe(training["recipe"])]
            for record in read_cross_dataset_records(directory, training).values():
                if "source" in record:  # release 0.1 did not check for leakage, so its scores are not refreshed
                    yield record, list_scoring_keys({"training": training})


def _refresh_entries(lock: dict[str, Any], study: Study) -> int:
    """Point the entries of current results to the new plan, and count them. DVC still checks every other hash."""
    count = 0
    for stage, entry_name, entry in _list_current_stages(study):
        text = format_json(entry).encode()
        hashes = {"md5": hashlib.md5(text, usedforsecurity=False).hexdigest(), "size": len(text)}
        plan_path = (study.results_directory / "plan" / f"{entry_name}.json").relative_to(study.root).as_posix()
        for dependency in lock.get(stage, {}).get("deps", ()):
            if dependency["path"] == plan_path and dependency["md5"] != hashes["md5"]:
                dependency.update(hashes)
                count += 1
    plan.write_plan(study)
    return count


def _list_current_stages(study: Study) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each stage whose result is current, with the name and the content of its plan entry."""
    settings, source, scoring = study.settings, CurrentSource(study.root), plan.plan_scoring(study)
    prefix = f"{settings.profile}-{settings.dataset}"
    if all(has_current_scores(source, study.get_reference_directory(name), scoring) for name in BASELINES):
        yield f"baselines@{prefix}", "scoring", scoring
    for run in (run for run in settings.runs if (study.results_directory / "runs" / run).exists()):
        run_plan = plan.plan_run(study, run)
        for directory in (study.results_directory / "runs" / run).glob("seed-*"):
            seed, training = int(directory.name.removeprefix("seed-")), read_training_record(directory)
            if not training or not has_current_training(source, training, run_plan, seed, None):
                continue
            suffix = f"{prefix}-{seed}-{run}"
            yield f"train@{suffix}", f"runs/{run}", run_plan
            if has_current_scores(source, directory, scoring):
                yield f"score@{suffix}", "scoring", scoring
            for record in read_cross_dataset_records(directory, training).values():
                name = record["dataset"]
                dataset_plan = plan.plan_dataset(study, name)
                if is_cross_dataset_current(source, record, training, dataset_plan["settings"]):
                    yield f"elsewhere@{suffix}-{name}", f"elsewhere/{name}", dataset_plan
