"""Fallback fonts for names in scripts that the plots' default font lacks."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from toolkit.common.diagnostics import Diagnostic

MAX_LISTED_CHARACTERS = 10


def add_fallback_fonts(figure: Figure) -> set[str]:
    """Append an installed font to each text that needs one. Return the characters without any."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.have_units():
                axis.get_majorticklabels()  # a categorical axis fills its labels on demand
    missing_characters = set()
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        families = dict.fromkeys(text.get_fontfamily())
        for character in text.get_text():
            if character.isprintable() and not font.get_char_index(ord(character)):
                if family := _find_font_family(character):
                    families[family] = None
                else:
                    missing_characters.add(character)
        text.set_fontfamily(list(families))
    return missing_characters


def check_glyphs(figures: Iterable[Figure]) -> list[Diagnostic]:
    """Return a warning if `figures` contain characters that no installed font has."""
    characters = sorted({character for each in figures for character in add_fallback_fonts(each)})
    if not characters:
        return []
    message = (
        f"No installed font has the characters {' '.join(characters[:MAX_LISTED_CHARACTERS])}, "
        "so the plots show placeholders. Tables and CSV files are not affected."
    )
    hint = "Install a font for that script, such as one of the Noto Sans fonts."
    return [Diagnostic("missing_glyphs", "warning", message, hint)]


def _find_font_family(character: str) -> str | None:
    for path in _list_installed_fonts():
        if (font := _open_font(path)) and font.get_char_index(ord(character)):
            return _register_font(path)
    return None


@cache
def _list_installed_fonts() -> list[str]:
    """Regular sans-serif fonts first. Matplotlib's own list omits fonts installed after it."""

    def get_priority(path: str) -> tuple[bool, bool, str]:
        name = Path(path).stem.lower()
        return "sans" not in name, "-" in name and "regular" not in name, name

    paths = [path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower()]
    return sorted(paths, key=get_priority)


@cache
def _open_font(path: str) -> FT2Font | None:
    with suppress(OSError, RuntimeError):
        font = FT2Font(path)
        return font if font.scalable else None
    return None


@cache
def _register_font(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
