"""Offline evaluation of bandit policies. Each export is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.bandits.api import audit_evaluators, compare
    from toolkit.bandits.learning import learn_policy
    from toolkit.bandits.log import Log
    from toolkit.bandits.logs import from_frame
    from toolkit.bandits.logs.movielens.events import load_movielens
    from toolkit.bandits.logs.open_bandit import load_open_bandit
    from toolkit.bandits.off_policy import evaluate_off_policy

_MODULES = {
    "Log": "log",
    "audit_evaluators": "api",
    "compare": "api",
    "evaluate_off_policy": "off_policy",
    "from_frame": "logs",
    "learn_policy": "learning",
    "load_movielens": "logs.movielens.events",
    "load_open_bandit": "logs.open_bandit",
}

__all__ = [
    "Log",
    "audit_evaluators",
    "compare",
    "evaluate_off_policy",
    "from_frame",
    "learn_policy",
    "load_movielens",
    "load_open_bandit",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
