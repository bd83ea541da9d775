"""Values that remember their spelling, so that a text setting receives `1_1` and not `11`."""

from collections.abc import Collection
from typing import Any


class SpelledValue:
    """A number or boolean whose `str` is the text that the user typed."""

    text: str

    def __str__(self) -> str:
        return self.text


class _SpelledInteger(SpelledValue, int):
    pass


class _SpelledFloat(SpelledValue, float):
    pass


class _SpelledBoolean(SpelledValue, int):
    """`bool` has no subclasses, so `resolve_spelling` must replace this before validation."""


_SPELLED_TYPES = {int: _SpelledInteger, float: _SpelledFloat, bool: _SpelledBoolean}


def attach_spelling(value: Any, text: Any) -> Any:
    """Return `value`, which was parsed from `text` (or a list of texts), with its spelling.

    >>> value = attach_spelling(2.1, "2.10")
    >>> value == 2.1, str(value)
    (True, '2.10')
    """
    if isinstance(value, list):
        return [attach_spelling(*pair) for pair in zip(value, text, strict=True)]
    if type(value) not in _SPELLED_TYPES or (str(value) == text and not isinstance(value, bool)):
        return value
    spelled = _SPELLED_TYPES[type(value)](value)
    spelled.text = text
    return spelled


def resolve_spelling(value: Any, text_keys: Collection[str] = (), key: str = "") -> Any:
    """Copy a config, with the scalars of `text_keys` as typed, and other booleans as `bool`."""
    if isinstance(value, dict):
        return {
            name: resolve_spelling(child, text_keys, f"{key}.{name}".lstrip("."))
            for name, child in value.items()
        }
    if isinstance(value, list):
        return [resolve_spelling(element, text_keys, key) for element in value]
    if key in text_keys and isinstance(value, int | float):
        return str(value)
    return bool(value) if isinstance(value, _SpelledBoolean) else value
