"""The record of which files are results, and of the source and settings that each was made from.

Every output directory has one append-only file of hashes. A result is identified by its content, so a file that
was edited afterwards is no longer a result, and is never replaced.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from lowlight.files import hash_file

RECORDS_FILENAME = ".lowlight-results.jsonl"


@dataclass(frozen=True)
class ResultRecord:
    result_hash: str
    source_hash: str
    settings_hash: str


class ResultRecords:
    """Reads the record file of each directory once."""

    def __init__(self) -> None:
        self._records_by_directory: dict[Path, dict[str, list[ResultRecord]]] = {}

    def find_records(self, path: Path) -> list[ResultRecord]:
        """Return the records of the content of `path`: none if it is not a result, several if runs agreed on it."""
        records = self._load_directory(path.parent)
        if not records or path.is_symlink() or not path.is_file():
            return []
        return records.get(hash_file(path), [])

    def add_record(self, directory: Path, record: ResultRecord) -> None:
        self._load_directory(directory).setdefault(record.result_hash, []).append(record)
        with (directory / RECORDS_FILENAME).open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(asdict(record)))  # the newline terminates a line that a kill truncated

    def _load_directory(self, directory: Path) -> dict[str, list[ResultRecord]]:
        if directory not in self._records_by_directory:
            records: dict[str, list[ResultRecord]] = {}
            for record in _read_records(directory / RECORDS_FILENAME):
                records.setdefault(record.result_hash, []).append(record)
            self._records_by_directory[directory] = records
        return self._records_by_directory[directory]


def _read_records(path: Path) -> Iterator[ResultRecord]:
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # without its line, a result is only protected from replacement
            yield ResultRecord(**json.loads(line))
