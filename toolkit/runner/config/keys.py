"""Nested configs, addressed by the dotted keys that users type."""

from collections.abc import Iterable, Mapping
from typing import Any


def flatten_config(
    config: Mapping[Any, Any], include_mappings: bool = False, prefix: str = ""
) -> dict[str, Any]:
    """Return the leaves of `config` by dotted key, and optionally the mappings above them.

    >>> flatten_config({"data": {"path": "a.csv"}, "seed": 0})
    {'data.path': 'a.csv', 'seed': 0}
    """
    entries: dict[str, Any] = {}
    for name, value in config.items():
        key, is_branch = f"{prefix}{name}", isinstance(value, dict) and bool(value)
        if include_mappings or not is_branch:
            entries[key] = value
        if is_branch:
            entries |= flatten_config(value, include_mappings, f"{key}.")
    return entries


def has_prefix(key: str, prefixes: Iterable[str]) -> bool:
    """Return whether `key` is one of `prefixes`, or is nested in one.

    >>> has_prefix("data.path", ["data"]), has_prefix("datasets", ["data"])
    (True, False)
    """
    return any(f"{key}.".startswith(f"{prefix}.") for prefix in prefixes)
