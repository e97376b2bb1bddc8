"""The error that commands show as a message instead of a traceback."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or a setting cannot be used. The message names it and says why."""


def validate_choice(kind: str, name: object, choices: Collection[str]) -> None:
    if isinstance(name, str) and name in choices:
        return
    close_matches = get_close_matches(str(name), choices, n=1)
    hint = f"Did you mean {close_matches[0]!r}?" if close_matches else f"Known: {', '.join(choices)}."
    raise InputError(f"Unknown {kind} {name!r}. {hint}")


def format_item_list(items: Iterable[object], max_items: int = 20) -> str:
    lines = [f"\n  {item}" for item in items]
    return "".join(lines[:max_items]) + (f"\n  and {len(lines) - max_items} more" if len(lines) > max_items else "")
