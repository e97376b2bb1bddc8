"""A one-line message in place of the traceback of a training run that the user interrupts in a notebook."""

import traceback
from types import TracebackType
from typing import Any

from IPython import get_ipython

from lowlight.reports.notebook import display_text
from lowlight.training.loop import TrainingState
from lowlight.training.resume import SAVE_INTERVAL_SECONDS


def install_interrupt_handler() -> None:
    """Replace the traceback of a `KeyboardInterrupt` during training. Without an IPython shell, do nothing.

    The interrupted cell still fails, so Run All stops at it and papermill raises an error.
    """
    if shell := get_ipython():
        shell.set_custom_exc((KeyboardInterrupt,), _handle_interrupt)


def _handle_interrupt(
    shell: Any,
    error_type: type[BaseException],
    error: BaseException,
    error_traceback: TracebackType,
    tb_offset: int | None = None,
) -> None:
    local_values = (value for frame, _ in traceback.walk_tb(error_traceback) for value in frame.f_locals.values())
    state = next((value for value in local_values if isinstance(value, TrainingState)), None)
    if state is None:
        shell.showtraceback((error_type, error, error_traceback), tb_offset=tb_offset)
        return
    display_text(
        f"Stopped at step {state.step}; run again to continue. "
        f"This cell resumes from its last snapshot, which is saved every {SAVE_INTERVAL_SECONDS} seconds."
    )
