"""What `make study` does around `dvc repro`."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from threading import Event

from lowlight.pipeline.lock import prepare_lock
from lowlight.study.workspace import Study


def reproduce_study(study: Study, job_count: int | None, thread_count: int) -> bool:
    """Run the stages that are out of date, and return whether all succeeded.

    With `job_count`, that many runs are trained and scored at a time, each on `thread_count` threads.
    """
    settings, has_failed = study.settings, Event()
    # Outside `quick`, results are committed and their checkpoints may be absent: do not train those again.
    options = [] if settings.profile == "quick" else ["--allow-missing"]

    def run_dvc(*arguments: str, **environment: str) -> None:
        command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", *options, *arguments]
        if not has_failed.is_set() and subprocess.call(command, cwd=study.root, env=os.environ | environment):
            has_failed.set()

    def reproduce_run(seed: int, run: str) -> None:
        key = f"{settings.profile}-{settings.dataset}-{seed}-{run}"
        stages = f"train@{key}", f"score@{key}", *(f"elsewhere@{key}-{other}" for other in settings.elsewhere)
        run_dvc("--single-item", *stages, OMP_NUM_THREADS=str(thread_count))

    # DVC receives Ctrl-C too. Wait until it has stopped, so that the lock is tidied after its last write.
    signal.signal(signal.SIGINT, lambda *_: has_failed.set())
    with prepare_lock(study.root, f"{settings.profile}/{settings.dataset}"):
        if job_count:
            run_dvc("baselines", *(f"external@{name}" for name in settings.external))
            with ThreadPoolExecutor(job_count) as pool:
                list(pool.map(lambda pair: reproduce_run(*pair), product(settings.seeds, settings.selected)))
        run_dvc()
    return not has_failed.is_set()
