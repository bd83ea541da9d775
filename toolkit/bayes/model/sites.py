"""The name, dimensions and kind of every parameter of the model. This module imports no JAX."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

VISIT, ITEM, AMOUNT = "Y0", "Y1_given_Y0", "Y2_given_Y1"
STAGE_NAMES = (VISIT, ITEM, AMOUNT)

Draws = dict[str, np.ndarray]
Parameters = Mapping[str, Any]
Kind = Literal["coefficient", "hyperparameter", "effect"]


class Site(NamedTuple):
    """One array of parameters.

    Attributes:
        stage: `VISIT`, `ITEM` or `AMOUNT`.
        role: What it does in its stage, such as `beta` or `group_sd`.
        dimensions: The name of each axis of one draw.
        kind: An `effect` belongs to one group or period.
    """

    stage: str
    role: str
    dimensions: tuple[str, ...]
    kind: Kind


_COEFFICIENT_DIMENSIONS = {
    "beta": ("feature",),
    "intercept": (),
    "covariate": ("covariate",),
    "cross_price": ("substitute",),
}
_ROLES: dict[Kind, dict[str, tuple[str, ...]]] = {
    "coefficient": {role: ("item", *axes) for role, axes in _COEFFICIENT_DIMENSIONS.items()},
    "hyperparameter": {
        **{
            f"{role}_{moment}": () if role == "cross_price" else axes
            for role, axes in _COEFFICIENT_DIMENSIONS.items()
            for moment in ("mean", "sd")
        },
        "group_sd": (),
        "taste_sd": ("item",),
        "period_sd": (),
        "item_period_sd": ("item",),
        "period_autocorrelation": (),
        "basket_sd": (),
        "loading": ("item",),
        "dispersion": ("item",),
    },
    "effect": {
        "group": ("group",),
        "period": ("period",),
        "item_period": ("period", "item"),
        "taste": ("group", "item"),
    },
}
_VISIT_ROLES = {"beta", "intercept", "group", "group_sd"}
_VISIT_ROLES |= {"period", "period_sd", "period_autocorrelation"}
_EXCLUDED_ROLES = {ITEM: {"dispersion"}, AMOUNT: {"basket_sd", "loading"}}


def get_site_name(stage: str, role: str) -> str:
    """The name of a stage's parameter in draws, summaries and files.

    >>> get_site_name(ITEM, "beta")
    'Y1_given_Y0_beta'
    """
    return f"{stage}_{role}"


def select_stage_parameters(parameters: Parameters, stage: str) -> dict[str, Any]:
    """One stage's entries of a mapping by site name, keyed by role."""
    prefix = get_site_name(stage, "")
    return {
        name.removeprefix(prefix): value
        for name, value in parameters.items()
        if name.startswith(prefix)
    }


def _build_site(stage: str, role: str, dimensions: tuple[str, ...], kind: Kind) -> Site:
    if stage == VISIT:
        dimensions = tuple("visit" if name == "item" else name for name in dimensions)
    return Site(stage, role, dimensions, kind)


SITES = {
    get_site_name(stage, role): _build_site(stage, role, dimensions, kind)
    for kind, roles in _ROLES.items()
    for stage in STAGE_NAMES
    for role, dimensions in roles.items()
    if (role in _VISIT_ROLES if stage == VISIT else role not in _EXCLUDED_ROLES[stage])
}
