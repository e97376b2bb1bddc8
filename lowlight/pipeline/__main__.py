"""The commands of dvc.yaml's stages and of the Makefile. Each imports what it needs, so that it starts quickly."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from lowlight.cli import create_app, run_app
from lowlight.errors import InputError, validate_choice
from lowlight.files import replace_directory, write_json
from lowlight.pipeline import plan as plans
from lowlight.pipeline.notebook_sources import list_notebooks, write_source_hashes
from lowlight.pipeline.notebooks import execute_notebook
from lowlight.study.workspace import Study

app = create_app()


@app.callback()
def open_study(context: Context, profile: str | None = None, dataset: str | None = None) -> None:
    """By default, the profile and the dataset are those that params.yaml selects."""
    context.obj = Study.open(profile, dataset)


@app.command("plan")
def write_plan(context: Context) -> None:
    """Check every setting, and write for each later stage just what decides its result."""
    plans.link_workspace_inputs(context.obj)
    plans.validate_settings(context.obj)
    plans.write_plan(context.obj)
    write_source_hashes(context.obj)
    plans.prune_image_caches(context.obj)


@app.command("data")
def index_dataset(context: Context) -> None:
    """Make or download the dataset if it is absent, check every file, and list the pairs with their split."""
    study = plans.apply_dataset_plan(context.obj, context.obj.settings.dataset, "data")
    if links := [path for path in study.data_directory.rglob("*") if path.is_symlink() and path.is_dir()]:
        raise InputError(
            f"DVC would not notice changes behind the link {links[0]}. Link {study.data_directory} as a whole."
        )
    dataset = study.scan_dataset()
    for split in "train", "test":
        dataset.validate_split(split)
    dataset.save_index(study.results_directory / "pairs.json")
    write_json(study.results_directory / "data.json", {"hash": dataset.hash, "settings": study.get_dataset_settings()})


@app.command("train")
def train_run(context: Context, name: str, seed: int) -> None:
    from lowlight.pipeline.stages import run_train_stage

    run_train_stage(context.obj, name, seed)


@app.command("score")
def score_run(context: Context, name: str, seed: int) -> None:
    from lowlight.pipeline.stages import run_score_stage

    run_score_stage(context.obj, name, seed)


@app.command("elsewhere")
def score_elsewhere(context: Context, name: str, seed: int, other: str) -> None:
    from lowlight.pipeline.stages import run_elsewhere_stage

    run_elsewhere_stage(context.obj, name, seed, other)


@app.command("retrieval-elsewhere")
def score_retrieval_elsewhere(context: Context, other: str) -> None:
    from lowlight.pipeline.stages import run_retrieval_elsewhere_stage

    run_retrieval_elsewhere_stage(context.obj, other)


@app.command("timing")
def time_models(context: Context) -> None:
    """Time each run's network, with random weights, on a photo of LOL's size."""
    from lowlight import runtime
    from lowlight.study.benchmark import measure_inference_latency

    runtime.configure_allocator()
    study, device = context.obj, runtime.get_default_device()
    names = sorted(path.stem for path in (study.results_directory / "plan" / "runs").glob("*.json"))
    recipes = {name: plans.parse_planned_recipe(plans.read_plan(study, f"runs/{name}")) for name in names}
    seconds = measure_inference_latency(recipes, device)
    write_json(
        study.results_directory / "timing.json", {"hardware": runtime.describe_device(device), "seconds": seconds}
    )


@app.command("sizes")
def count_model_sizes(context: Context) -> None:
    """Count the parameters and GMAC that the HVI-FourNet paper states, so that no report builds a model."""
    from lowlight.models.cost import compute_paper_sizes

    write_json(context.obj.root / "results" / "sizes.json", compute_paper_sizes())


@app.command("baselines")
def score_baselines(context: Context) -> None:
    from lowlight.pipeline.stages import run_baselines_stage

    run_baselines_stage(context.obj)


@app.command("external")
def score_external(context: Context, name: str) -> None:
    from lowlight.pipeline.stages import run_external_stage

    run_external_stage(context.obj, name)


@app.command("notebook")
def run_notebook(context: Context, name: str, save: bool = False) -> None:
    """Execute a notebook. With --save, its tables and charts replace the directory of its name among the results."""
    study = context.obj
    if not save:
        execute_notebook(study, name, study.outputs_directory / "notebooks")
        return
    with replace_directory(study.results_directory / name) as directory:
        save_to = directory.relative_to(study.root).as_posix()
        execute_notebook(study, name, study.outputs_directory / "notebooks", **study.selection, save_to=save_to)


@app.command("store-outputs")
def store_notebook_outputs(context: Context, names: Annotated[list[str] | None, Argument()] = None) -> None:
    """Store the outputs of every notebook in its file, or of those with these names or numbers."""
    from lowlight.pipeline.stored_outputs import store_outputs

    paths = list_notebooks(context.obj.root)
    names_by_number = {name[:2]: name for name in paths}
    names = [names_by_number.get(name, name) for name in names or paths]
    for name in names:
        validate_choice("notebook", name, paths)
    for name in names:
        store_outputs(context.obj.root, paths[name])
        print(f"{paths[name].name}: {paths[name].stat().st_size / 1000:.0f} kB", flush=True)


@app.command("benchmark")
def run_benchmark(context: Context, parts: Annotated[list[str] | None, Argument()] = None) -> None:
    """Notebook 11 at full size, or some of its parts."""
    from lowlight.pipeline.benchmark_outputs import BENCHMARK_DIRECTORY, BENCHMARK_NOTEBOOK

    study, output_directory = context.obj, context.obj.root / "outputs" / "speed"
    execute_notebook(study, BENCHMARK_NOTEBOOK, output_directory, size="full", parts=parts, save_to=BENCHMARK_DIRECTORY)


@app.command("benchmark-steps")
def run_step_benchmark(base: str) -> None:
    """Time the `laptop` step of each architecture beside that of revision BASE, and print the seconds."""
    from lowlight.pipeline.step_benchmark import compare_step_times

    print(compare_step_times(base).to_string(float_format="{:.3f}".format))


@app.command("site")
def build_site(context: Context) -> None:
    from lowlight.reports.results import Results
    from lowlight.reports.site import write_site

    with replace_directory(context.obj.outputs_directory / "site") as directory:
        write_site(Results(context.obj), directory)


@app.command("ship")
def ship_weights(name: str, run: str, dataset: str, profile: str = "shipped") -> None:
    from lowlight import runtime
    from lowlight.study import pretrained

    runtime.configure_allocator()
    pretrained.build_pretrained_weights(name, run, dataset, profile)


@app.command("pilot")
def compare_recipes(definition: Annotated[Path, Argument(exists=True, dir_okay=False)]) -> None:
    """Train the arms of a pilot's YAML file, and score them on the validation split alone."""
    from lowlight import runtime
    from lowlight.pipeline.pilot import run_pilot

    runtime.configure_allocator()
    print(run_pilot(definition).to_string(index=False, float_format="{:.3f}".format))


@app.command("study")
def run_study(
    context: Context, jobs: Annotated[int | None, Option(min=1)] = None, threads: Annotated[int, Option(min=1)] = 1
) -> None:
    """Run every stage that is out of date."""
    from lowlight.pipeline.reproduce import reproduce_study

    if not reproduce_study(context.obj, jobs, threads):
        sys.exit(1)
    print_locations(context)


@app.command("refresh-lock")
def refresh_lock(context: Context, base: str) -> None:
    """Keep the results of revision BASE current, where the present code computes the same numbers."""
    from lowlight.pipeline.refresh import refresh_results

    refresh_results(context.obj.root, base)


@app.command("where")
def print_locations(context: Context) -> None:
    print(f"Scores, tables and charts: {context.obj.results_directory}")
    if (index := context.obj.outputs_directory / "site" / "index.html").exists():
        print(f"Every notebook, to read:   {index}")


if __name__ == "__main__":
    run_app(app)
