"""Fonts and line breaks for figure text in scripts that matplotlib's own font lacks."""

import textwrap
import unicodedata

from matplotlib import font_manager

# Chinese, Japanese and Korean fonts of Linux distributions, macOS and Windows, in order of preference.
FALLBACK_FONT_FAMILIES = (
    *("Noto Sans CJK JP", "Noto Sans JP", "IPAexGothic", "IPAGothic", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Hiragino Sans", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Yu Gothic", "Meiryo", "Microsoft YaHei", "Malgun Gothic"),
)
_PADDING = "\uffff"  # a noncharacter, which stands for the second column of a wide character


def list_font_families() -> list[str]:
    """Return a value for `rcParams["font.family"]`: the sans-serif font, and then each installed fallback.

    Matplotlib takes a glyph from the first family that has it, and logs a warning for a family that is not installed.
    """
    installed_families = set(font_manager.get_font_names())
    return ["sans-serif", *(family for family in FALLBACK_FONT_FAMILIES if family in installed_families)]


def wrap_text(text: str, column_count: int) -> str:
    """Wrap each line of `text` at `column_count` columns. A wide East Asian character takes two."""
    padded_text = "".join(
        _PADDING + character if unicodedata.east_asian_width(character) in "WF" else character for character in text
    )
    lines = (textwrap.fill(line, column_count, drop_whitespace=bool(line.strip())) for line in padded_text.split("\n"))
    return "\n".join(lines).replace(_PADDING, "")
