"""The `extends` key of runs and profiles."""

from collections.abc import Mapping
from typing import Any

from lowlight.config.schema import prefix_errors, validate_mapping
from lowlight.errors import InputError, validate_choice


def list_inheritance_chain(kind: str, entries: Mapping[str, Any], name: str) -> list[str]:
    """Return the ancestors of `name` in `entries`, root first, followed by `name`. `kind` is "run" or "profile"."""
    validate_choice(kind, name, entries)
    chain = [name]
    while True:
        key_path = f"{kind}s.{chain[-1]}"
        with prefix_errors(key_path):
            entry = validate_mapping(entries[chain[-1]])
        if "extends" not in entry:
            return chain[::-1]
        parent = entry["extends"]
        with prefix_errors(f"{key_path}.extends"):
            validate_choice(kind, parent, entries)
            if parent in chain:
                raise InputError(f"{parent!r} forms the cycle {' -> '.join([*chain[chain.index(parent) :], parent])}.")
        chain.append(parent)
