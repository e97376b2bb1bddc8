import signal
import subprocess
from threading import Barrier

import pytest
from helpers import edit_params

from lowlight.pipeline.reproduce import reproduce_study
from lowlight.study.workspace import Study


@pytest.fixture
def two_run_study(study_directory, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    edit_params(
        study_directory, lambda params: params.update(profile="trial", selected=["cidnet", "gainnet"], elsewhere=["x"])
    )
    return Study.open()


def test_jobs_reproduce_runs_concurrently_on_the_requested_threads(two_run_study, monkeypatch):
    calls, both_started = [], Barrier(2, timeout=30)

    def record_call(arguments, cwd, env):
        calls.append((arguments[arguments.index("--allow-missing") + 1 :], env["OMP_NUM_THREADS"]))
        if "--single-item" in arguments:
            both_started.wait()
        return 0

    monkeypatch.setattr(subprocess, "call", record_call)
    assert reproduce_study(two_run_study, job_count=2, thread_count=3)
    assert [calls[0][0], calls[3][0]] == [["baselines"], []]
    assert sorted(calls[1:3]) == [
        (["--single-item", f"train@{key}", f"score@{key}", f"elsewhere@{key}-x"], "3")
        for key in ("trial-quick-0-cidnet", "trial-quick-0-gainnet")
    ]


def test_failed_stage_starts_no_further_call(two_run_study, monkeypatch):
    calls = []
    monkeypatch.setattr(subprocess, "call", lambda arguments, **_: calls.append(arguments[-1]) or 1)
    assert not reproduce_study(two_run_study, job_count=2, thread_count=1)
    assert calls == ["baselines"]
