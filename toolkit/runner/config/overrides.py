"""Quoting of overrides as users type them, for Hydra's grammar."""

import os.path
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from toolkit.common.errors import UserError

_SWEEP_FUNCTION = re.compile(r"(choice|range|interval|sort|shuffle|glob|tag)\(.*\)")


def escape_interpolations(text: str) -> str:
    """Return a config value in which `${` starts no interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def quote_override(line: str, is_sweep: bool) -> str:
    """Quote the paths and names that Hydra would misparse, and leave everything else unchanged.

    >>> quote_override("data.items=[milk,café]", is_sweep=False)
    "data.items=[milk,'café']"
    >>> quote_override("data.items=[café],[milk,thé]", is_sweep=True)
    "data.items=['café'],[milk,'thé']"
    """
    key, separator, value = line.partition("=")
    if not separator or not _is_parsable(f"{key}=0"):
        if _is_parsable(line):  # a deletion, ~KEY
            return line
        raise UserError(f"{line!r} is not of the form SETTING=VALUE. See toolkit --help.")
    if _is_literal_path(key, value):
        return f"{key}={_quote_text(escape_interpolations(value))}"
    if _is_parsable(line) or _SWEEP_FUNCTION.fullmatch(value):
        return line
    values = _split_values(value) if is_sweep else [value]
    return f"{key}={','.join(map(_quote_value, values))}"


def _is_literal_path(key: str, value: str) -> bool:
    """Whether `value` is a path that Hydra might parse as a list, a number or an interpolation."""
    if re.search(r"[,\[{\\'\"]", value) and os.path.lexists(os.path.expanduser(value)):  # noqa: PTH111
        return True
    return key == "output_dir" and not re.search(r"\$\{|^['\"]|^null$|^$", value)


def _split_values(text: str) -> list[str]:
    """Split at the commas outside brackets, such as those between two formulas."""
    values, start, depth = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            values.append(text[start:index].strip())
            start = index + 1
    return [*values, text[start:].strip()]


def _quote_value(value: str) -> str:
    if _is_parsable(f"key=[{value}]") and len(_split_values(value)) == 1:
        return value
    if value.startswith("[") and value.endswith("]"):
        return f"[{','.join(map(_quote_value, _split_values(value[1:-1])))}]"
    return _quote_text(value)


def _quote_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_parsable(line: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([line])
    except HydraException:
        return False
    return True
