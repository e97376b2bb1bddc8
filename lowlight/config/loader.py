"""A YAML loader that parses params.yaml as DVC does."""

import re
from pathlib import Path
from typing import Any

import yaml

from lowlight.errors import InputError

# The plain scalars that are not strings for DVC, which reads YAML 1.2. PyYAML's own rules are those of YAML 1.1.
_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0b_*[01][01_]*|0o_*[0-7][0-7_]*|0x_*[0-9a-fA-F][0-9a-fA-F_]*|[0-9][0-9_]*)",
    "float": r"[-+]?([0-9][0-9_]*(\.[0-9_]*)?([eE][-+]?[0-9]+)?|\.[0-9][0-9_]*([eE][-+][0-9]+)?|\.(inf|Inf|INF))"
    r"|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _ParamsLoader(yaml.SafeLoader):
    """Reads scalars as DVC does (0200 is 200, 1e-4 is a number, `no` is a string) and rejects duplicate keys."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$")) for tag, pattern in _SCALAR_PATTERNS.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        line_by_key: dict[str, int] = {}
        for key_node, _ in node.value:
            key = str(key_node.value)
            line = key_node.start_mark.line + 1
            if key in line_by_key:
                raise InputError(f"Duplicate key {key!r} on line {line}; it first appears on line {line_by_key[key]}.")
            line_by_key[key] = line
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        digits = node.value.replace("_", "")
        return int(digits, 10 if digits.lstrip("+-").isdecimal() else 0)


_ParamsLoader.add_constructor("tag:yaml.org,2002:int", _ParamsLoader.construct_integer)


def load_yaml(path: Path) -> Any:
    """Parse the file at `path`. Raise `InputError` for a syntax error or a duplicate key."""
    try:
        return yaml.load(path.read_bytes(), _ParamsLoader)
    except yaml.YAMLError as error:
        raise InputError(str(error)) from error
