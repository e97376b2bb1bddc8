import warnings

import matplotlib.pyplot as plt
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from lowlight.reports.typography import FALLBACK_FONT_FAMILIES, list_font_families, wrap_text
from lowlight.reports.widgets import render_jpeg


def write_font(path, family, character):
    """Write a TrueType font that has one empty glyph for `character`."""
    glyph_names = [".notdef", "character"]
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(glyph_names)
    builder.setupCharacterMap({ord(character): "character"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyph_names})
    builder.setupHorizontalMetrics(dict.fromkeys(glyph_names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


def render_title(text):
    with plt.rc_context({"font.family": list_font_families()}), warnings.catch_warnings(action="error"):
        render_jpeg(plt.title, text)


def test_installed_fallback_font_supplies_missing_glyphs(tmp_path, monkeypatch):
    fonts = [font for font in font_manager.fontManager.ttflist if font.name not in FALLBACK_FONT_FAMILIES]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    with pytest.raises(UserWarning, match="missing from font"):
        render_title("night 夜")
    write_font(tmp_path / "font.ttf", "Noto Sans CJK JP", "夜")
    font_manager.fontManager.addfont(tmp_path / "font.ttf")
    render_title("night 夜")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("one two three\n \nend", "one two\nthree\n \nend"), ("夜景の写真と街の灯り", "夜景の写\n真と街の\n灯り")],
)
def test_wide_characters_take_two_columns(text, expected):
    assert wrap_text(text, 8) == expected
