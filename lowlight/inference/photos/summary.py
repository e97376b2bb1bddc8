"""What happened to each input of a batch."""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from lowlight.errors import format_item_list
from lowlight.io.formats import is_video_path

MAX_LISTED_FILES = 10


def format_failure(source: Path, error: Exception) -> str:
    """Return the message of `error`, starting with `source`."""
    return str(error) if str(error).startswith(f"{source}:") else f"{source}: {error}"


@dataclass
class Summary:
    enhanced: list[Path] = field(default_factory=list)  # the results that were written
    up_to_date: list[Path] = field(default_factory=list)  # existing results of the same source and settings
    failures: list[str] = field(default_factory=list)
    earlier_results: list[Path] = field(default_factory=list)  # found in an input directory, and not enhanced again
    other_files: list[Path] = field(default_factory=list)  # in an input directory, and not images or videos
    sources_by_warning: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def report_failure(self, message: str) -> None:
        self.failures.append(message)
        tqdm.write(f"Skipped {message}", sys.stderr)

    def format_lines(self, output: Path) -> list[str]:
        counts = Counter("video(s)" if is_video_path(path) else "photo(s)" for path in self.enhanced)
        totals = " and ".join(f"{count} {kind}" for kind, count in sorted(counts.items())) or "0 file(s)"
        lines = [f"Enhanced {totals} into {output}."]
        if self.up_to_date:
            count = len(self.up_to_date)
            lines.append(f"Kept {count} earlier result(s) of the same source and settings; --overwrite replaces them.")
        if self.earlier_results:
            count = len(self.earlier_results)
            lines.append(f"Ignored {count} earlier result(s) among the inputs; name a file to enhance it again.")
        if self.other_files:
            counts = Counter(path.suffix.lower() or "without suffix" for path in self.other_files)
            suffixes = ", ".join(f"{count} {suffix}" for suffix, count in counts.most_common())
            lines.append(
                f"Ignored {len(self.other_files)} file(s) that are not of a known image or video type: {suffixes}."
            )
        for warning, sources in self.sources_by_warning.items():
            lines.append(f"Warning, {warning}{format_item_list(sources, MAX_LISTED_FILES)}")
        return lines
