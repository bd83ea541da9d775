import io
from pathlib import Path

import matplotlib
import pytest

from toolkit.common import fonts
from toolkit.common.plotting import PALETTE, assign_colors, create_figure, render_png

# Matplotlib ships STIX, which has this hiragana letter. The default font does not.
HIRAGANA, HANZI = "の", "茶"
STIX_PATH = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "STIXGeneral.ttf"))


@pytest.fixture(autouse=True)
def installed_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_list_installed_fonts", lambda: [STIX_PATH])


def draw_label(label):
    figure = create_figure(f"{label}?", 2, 1)
    figure.subplots().bar(["é", label], [1, 2])
    return figure


def test_installed_font_supplies_missing_glyphs():
    figure = draw_label(HIRAGANA)
    figure.savefig(io.BytesIO())  # a missing glyph would warn, which fails the test
    families = [label.get_fontfamily() for label in figure.axes[0].get_xticklabels()]
    assert families == [["sans-serif"], ["sans-serif", "STIXGeneral"]]
    assert fonts.check_glyphs([figure]) == []


def test_character_without_a_font_is_reported():
    figure = draw_label(HANZI + HIRAGANA)
    render_png(figure, dpi=30)
    [diagnostic] = fonts.check_glyphs([figure])
    assert diagnostic.code == "missing_glyphs"
    assert (HANZI in diagnostic.message, HIRAGANA in diagnostic.message) == (True, False)


def test_fixed_colors_are_kept_and_not_assigned_twice():
    colors = assign_colors([*"abcdefghijkl", "fixed"], {"fixed": PALETTE[0], "absent": "#111111"})
    assert colors["fixed"] == PALETTE[0]
    assert len(set(colors.values())) == 13
