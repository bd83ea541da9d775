"""Validated choice data, in the user's names and units."""

from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.sparse import csr_array

from toolkit.bayes.data.formula import remove_variables
from toolkit.bayes.data.labels import resolve_names
from toolkit.common.config import ConfigModel
from toolkit.common.errors import UserError

MAX_ITEMS = 2_000
MAX_TERMS = 500
MAX_PERIODS = 5_000
MAX_CELLS = 200_000_000
MIN_MEAN_GROUP_SIZE = 1.2  # size-weighted; from here on, rows are not treated as independent
MIN_MEAN_PERIOD_SIZE = 2
MIN_PERIODS = 3
PRICE = "price"  # the name of the covariate that revenue and substitution refer to
TOTAL_REVENUE = "total revenue"

AmountKind = Literal["units", "spend"]


class Columns(ConfigModel):
    """The role of each column of a wide table. It is serialized with a fit.

    Attributes:
        features: The source columns, also where `formula` transforms them.
        categorical: The features that hold levels, not numbers.
        averaged: The features whose missing values count as the average row's, and get no
            coefficient. Membership of a shop's customer table often depends on later purchases.
        covariates: For each value that varies by item, such as `price`, a column per item.
        available: A column per item; None for an item that is always available.
        group: The customer or store.
        time: The period.
        reference_levels: By categorical feature, the level that the user chose as its reference.
        amounts: A column per item, or none.
        substitutes: Disjoint sets of items whose prices affect each other.
        history: The features and covariates that are computed from earlier purchases.
    """

    visit: str
    items: list[str]
    features: list[str] = Field(default_factory=list)
    categorical: list[str] = Field(default_factory=list)
    averaged: list[str] = Field(default_factory=list)
    covariates: dict[str, list[str]] = Field(default_factory=dict)
    available: list[str | None] = Field(default_factory=list)
    group: str | None = None
    time: str | None = None
    time_format: str | None = None
    formula: str | None = None
    reference_levels: dict[str, str] = Field(default_factory=dict)
    amounts: list[str] = Field(default_factory=list)
    amount_kind: AmountKind | None = None
    substitutes: list[list[str]] = Field(default_factory=list)
    history: list[str] = Field(default_factory=list)

    @property
    def outcomes(self) -> list[str]:
        """The visit, then the items."""
        return [self.visit, *self.items]

    @property
    def predictors(self) -> list[str]:
        """The columns that a row needs in order to be predicted."""
        names = chain(self.features, *self.covariates.values(), filter(None, self.available))
        return list(dict.fromkeys(names))

    @property
    def price_index(self) -> int | None:
        """The index of the price among the covariates."""
        return list(self.covariates).index(PRICE) if PRICE in self.covariates else None


@dataclass(frozen=True)
class Dataset:
    """N rows, each one customer's opportunity to visit and then to buy any of I items.

    Attributes:
        features: A float or categorical column per feature, NaN where missing. The index names
            the rows.
        visits: (N,) booleans, or None for rows that are yet to be predicted.
        baskets: (N, I) booleans, false without a visit and for unavailable items.
        covariates: (N, I, C), NaN where the value is unknown and not needed.
        available: (N, I) booleans.
        groups: The customer or store of each row.
        periods: The period of each row. The categories are in time order.
        amounts: (N, I) units or spend: positive where `baskets` is true, and 0 elsewhere.
        revenues: (N, I) the sum paid, where it is known and `amounts` are units.
        decayed_rates: (N, 1 + I) a baseline's probability of a visit, then of each item given one.
        imputation_values: By feature, what its missing numbers count as, if not as the mean.
    """

    columns: Columns
    features: pd.DataFrame
    visits: np.ndarray | None = None
    baskets: np.ndarray | None = None
    covariates: np.ndarray | None = None
    available: np.ndarray | None = None
    groups: pd.Categorical | None = None
    periods: pd.Categorical | None = None
    amounts: np.ndarray | None = None
    revenues: np.ndarray | None = None
    decayed_rates: np.ndarray | None = None
    imputation_values: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def prices(self) -> np.ndarray | None:
        """(N, I) each item's price."""
        index = self.columns.price_index
        return None if index is None or self.covariates is None else self.covariates[..., index]

    @property
    def has_repeated_groups(self) -> bool:
        """Whether groups recur so often that treating rows as independent would overstate them."""
        sizes = _count_rows(self.groups)
        return bool(len(sizes) > 1 and sizes @ sizes >= MIN_MEAN_GROUP_SIZE * len(self))

    @property
    def has_repeated_periods(self) -> bool:
        """Whether enough rows share each of enough periods for their shocks to be estimated."""
        return is_repeated_period(self.periods)

    @property
    def has_integer_amounts(self) -> bool:
        """Whether there are amounts, all of them whole numbers."""
        return self.amounts is not None and bool(np.all(self.amounts % 1 == 0))

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        """Return the rows at these indices, or under this (N,) mask."""
        arrays: dict[str, Any] = {
            each.name: values[rows]
            for each in fields(self)
            if isinstance(values := getattr(self, each.name), np.ndarray | pd.Categorical)
        }
        return replace(self, features=self.features.iloc[rows], **arrays)

    def sample_rows(self, size: int, seed: int) -> Self:
        """Return at most `size` rows, chosen at random and kept in order."""
        if len(self) <= size:
            return self
        return self.select_rows(np.sort(np.random.default_rng(seed).choice(len(self), size, False)))

    def drop_features(self, names: list[str]) -> Self:
        """Return the rows without these features and covariates, or the terms that hold them."""
        old = self.columns
        names = resolve_names(names, [*old.features, *old.covariates], "without")
        update = {
            role: [name for name in getattr(old, role) if name not in names]
            for role in ("features", "categorical", "averaged", "history")
        }
        columns = old.model_copy(
            update={
                **update,
                "covariates": {k: v for k, v in old.covariates.items() if k not in names},
                "formula": old.formula and remove_variables(old.formula, names),
                "substitutes": [] if PRICE in names else old.substitutes,
            }
        )
        is_kept = [name not in names for name in old.covariates]
        covariates = None
        if self.covariates is not None and any(is_kept):
            covariates = self.covariates[..., is_kept]
        return replace(
            self,
            columns=columns,
            features=self.features[columns.features],
            covariates=covariates,
        )

    def stack_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the outcomes and the mask of observed ones, each (N, 1 + I), the visit first."""
        assert self.visits is not None
        assert self.baskets is not None
        outcomes = np.column_stack([self.visits, self.baskets])
        observation_mask = np.ones_like(outcomes)
        observation_mask[:, 1:] = self.visits[:, None]
        if self.available is not None:
            observation_mask[:, 1:] &= self.available
        return outcomes, observation_mask

    def compute_totals(self, keys: np.ndarray) -> pd.DataFrame:
        """Sum the outcomes over the rows that share each of the (N,) integer `keys`.

        Returns:
            A row per key that occurs, in order. The columns are the visit and the items; then
            `ITEM amount`, `ITEM revenue` and, for several items, `total revenue`, where known.
        """
        distinct, indices = np.unique(keys, return_inverse=True)
        shape = len(distinct), len(self)
        summation = csr_array((np.ones(len(self)), (indices, np.arange(len(self)))), shape=shape)
        names, items = self.columns.outcomes, self.columns.items
        totals = [summation @ self.visits, summation @ self.baskets]
        for suffix, values in (("amount", self.amounts), ("revenue", self.revenues)):
            if values is not None:
                names += [f"{item} {suffix}" for item in items]
                totals.append(summation @ values)
        if items[1:] and (self.revenues is not None or self.columns.amount_kind == "spend"):
            names.append(TOTAL_REVENUE)
            totals.append(totals[-1].sum(axis=1))
        return pd.DataFrame(np.column_stack(totals), distinct, names)

    def to_frame(self) -> pd.DataFrame:
        """Return a wide table with every column that `columns` names and these rows have."""
        columns = self.columns
        table = {columns.group: self.groups, columns.time: self.periods}
        table |= {name: column.array for name, column in self.features.items()}
        if self.covariates is not None:
            for names, values in zip(columns.covariates.values(), self.covariates.T, strict=True):
                table |= zip(names, values, strict=True)
        if self.available is not None:
            table |= zip(columns.available, self.available.T.astype(int), strict=True)
        outcomes: dict[str, np.ndarray] = {}
        if self.visits is not None:
            outcomes |= zip(columns.outcomes, self.stack_outcomes()[0].T.astype(int), strict=True)
        if self.amounts is not None:
            outcomes |= zip(columns.amounts, self.amounts.T, strict=True)
        table = {name: values for name, values in table.items() if name and values is not None}
        frames = [pd.DataFrame(each, index=self.features.index) for each in (table, outcomes)]
        return pd.concat(frames, axis="columns")


def is_repeated_period(periods: pd.Categorical | None) -> bool:
    """Return whether the (N,) `periods` are a panel's, not a label that is unique to each row."""
    sizes = _count_rows(periods)
    is_shared = sizes @ sizes >= MIN_MEAN_PERIOD_SIZE * sizes.sum()
    return bool(MIN_PERIODS <= len(sizes) <= MAX_PERIODS and is_shared)


def require_supported_size(
    row_count: int, item_count: int, term_count: int, values_per_item: int
) -> None:
    """Raise an error for a design that is over the limits, before it is built."""
    if item_count > MAX_ITEMS:
        raise UserError(f"{item_count:,} items is over the limit of {MAX_ITEMS:,}. Choose fewer.")
    if term_count > MAX_TERMS:
        raise UserError(
            f"The features make {term_count:,} columns, over the limit of {MAX_TERMS}. "
            "Use fewer features, or merge levels."
        )
    if (cell_count := row_count * (term_count + item_count * (1 + values_per_item))) > MAX_CELLS:
        raise UserError(
            f"{row_count:,} rows of {item_count:,} items make {cell_count:,} cells, over the limit "
            f"of {MAX_CELLS:,}. Use fewer rows, items or features, or a longer period."
        )


def _count_rows(labels: pd.Categorical | None) -> np.ndarray:
    """The row count of each label that occurs."""
    counts = np.zeros(0, int) if labels is None else np.bincount(labels.codes[labels.codes >= 0])
    return counts[counts > 0]
