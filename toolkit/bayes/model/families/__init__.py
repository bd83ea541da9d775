"""Likelihood families. A new family of amounts is one `Family` subclass, listed here."""

from toolkit.bayes.model.families.base import Family
from toolkit.bayes.model.families.bernoulli import Bernoulli
from toolkit.bayes.model.families.gamma import Gamma
from toolkit.bayes.model.families.negative_binomial import ShiftedNegativeBinomial

__all__ = ["AMOUNT_FAMILIES", "Bernoulli", "Family"]

AMOUNT_FAMILIES: dict[str, Family] = {"count": ShiftedNegativeBinomial(), "continuous": Gamma()}
