"""The masked choice model: who visits, what they then buy, and how much.

The public names load on first use, so that importing this package does not import JAX.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "Fit": "results",
    "Study": "data.study",
    "check_posterior_predictive": "api",
    "compare_models": "api",
    "compute_elasticities": "api",
    "compute_loo": "api",
    "compute_revenue_curves": "api",
    "fit": "api",
    "forecast": "forecasting",
    "load_fit": "storage",
    "load_reference": "data.simulated",
    "predict": "api",
    "read_transactions": "data.transactions",
    "read_wide_table": "data.table",
    "run_sbc": "calibration",
    "save_fit": "storage",
    "score_holdout": "api",
    "simulate_study": "data.simulated",
    "what_if": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
