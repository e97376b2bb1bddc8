"""Undoing an encoder's change of the scheduling policy."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def preserve_scheduling_policy() -> Iterator[None]:
    """On exit, give the calling thread and the threads that started in the block the caller's policy at entry.

    As root on Linux, SVT-AV1 sets its caller and its workers to real-time priority 99. Child processes inherit that,
    and all of them then starve every other process of the machine.
    """
    if sys.platform != "linux":
        yield
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    previous_thread_ids = _list_thread_ids()
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            for thread_id in *(_list_thread_ids() - previous_thread_ids), 0:
                with suppress(ProcessLookupError):  # the thread has ended
                    os.sched_setscheduler(thread_id, policy, parameters)


def _list_thread_ids() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}
