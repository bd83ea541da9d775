"""The keywords of the readers, with their defaults. `config` adds the paths for the command."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from toolkit.bayes.data.dataset import (
    MAX_ITEMS,
    MAX_PERIODS,
    MAX_TERMS,
    PRICE,
    AmountKind,
    require_supported_size,
)
from toolkit.bayes.data.formula import list_categorical_variables, list_variables
from toolkit.bayes.data.history import DEFAULT_HISTORY
from toolkit.bayes.data.labels import require_unique_names, resolve_names
from toolkit.bayes.data.periods import Period
from toolkit.common.config import ConfigModel
from toolkit.common.errors import UserError
from toolkit.common.io.options import ReadOptions


def _wrap_flat_list(value: Any) -> Any:
    is_flat = isinstance(value, list | tuple) and value and isinstance(value[0], str | int)
    return [value] if is_flat else value


Holdout = Annotated[float, Field(ge=0, le=0.9)]
Rate = Annotated[float, Field(gt=0, lt=1)]
PerItem = str | list[str]  # a column for each item, or a pattern whose * is the item's name
ItemSets = Annotated[list[list[str]], BeforeValidator(_wrap_flat_list)]


class _SharedOptions(ReadOptions):
    """What wide tables and transactions have in common. docs/shop-data.md describes each."""

    features: list[str] = Field(default_factory=list)
    categorical: list[str] = Field(default_factory=list)
    numeric: list[str] = Field(default_factory=list)
    formula: str | None = None
    reference_levels: dict[str, str] | None = None
    covariates: dict[str, PerItem] | None = None
    time_format: str | None = None
    holdout: Holdout = 0.2

    @property
    def all_categorical(self) -> list[str]:
        """The features that a setting or the formula declares categorical."""
        declared = [*(self.reference_levels or {}), *list_categorical_variables(self.formula)]
        return list(dict.fromkeys([*self.categorical, *declared]))

    @property
    def all_features(self) -> list[str]:
        """The features that `features`, `categorical` or the formula names."""
        return list(dict.fromkeys(self.features + self.categorical + list_variables(self.formula)))

    @field_validator(
        "features", "categorical", "numeric", "history", mode="before", check_fields=False
    )
    @classmethod
    def require_list(cls, value: Any, info: ValidationInfo) -> Any:
        """Reject a single name, which would otherwise be read as a sequence of letters."""
        if isinstance(value, str):
            raise UserError(f"`{info.field_name}` takes a list. Write [{value!r}].")
        return value

    @field_validator("formula")
    @classmethod
    def drop_empty_formula(cls, formula: str | None) -> str | None:
        """Treat a formula without terms, such as '' or '1', as none."""
        return formula if formula and formula.strip() and list_variables(formula) else None

    @model_validator(mode="after")
    def validate_features(self) -> Self:
        """Check what needs no data, so that an oversized request fails before any is read."""
        require_supported_size(0, 0, len(self.all_features), 0)
        require_unique_names(self.all_features, "features")
        if unknown := set(self.reference_levels or {}).difference(self.all_features):
            raise UserError(f"`reference_levels` names {min(unknown)!r}, which is not a feature.")
        return self


class TableOptions(_SharedOptions):
    """The keywords of `read_wide_table`."""

    visit: str = "visit"
    items: list[str]
    prices: PerItem | None = None
    available: str | list[str | None] | None = None
    amounts: PerItem | None = None
    amount_kind: AmountKind | Literal["auto"] = "auto"
    substitutes: ItemSets | None = None
    group: str | None = "auto"
    time: str | None = "auto"

    @field_validator("items", mode="before")
    @classmethod
    def require_items(cls, value: Any) -> Any:
        """Reject a single name and an empty list."""
        if isinstance(value, str) or (isinstance(value, list | tuple) and not value):
            raise UserError("`items` takes a list of purchase columns, such as [milk, tea].")
        return value


class TransactionsOptions(_SharedOptions):
    """The keywords of `read_transactions`, apart from its tables."""

    customer: str = "customer"
    time: str = "time"
    item: str = "item"
    quantity: str | None = None
    sales: str | None = None
    level: str | None = None
    items: PositiveInt | list[str] = 20
    history: list[str] = Field(default_factory=lambda: list(DEFAULT_HISTORY))
    amounts: AmountKind | Literal["auto"] | None = "auto"
    substitutes: str | ItemSets | None = None
    period: Period = "week"
    last_day: date | None = None

    @property
    def amount_kind(self) -> AmountKind | None:
        """`amounts`, with `auto` resolved: units if there is a quantity, and otherwise spend."""
        if self.amounts != "auto":
            return self.amounts
        return "units" if self.quantity else "spend" if self.sales else None

    @model_validator(mode="after")
    def validate_sources(self) -> Self:
        """Require the column that the amounts come from, and at least one item."""
        source = {"units": "quantity", "spend": "sales"}.get(self.amount_kind or "")
        if source and getattr(self, source) is None:
            raise UserError(f"`amounts={self.amounts}` needs a column. Name it in `{source}`.")
        if self.items == []:
            raise UserError("No item is chosen. Give `items` a number, or a list of names.")
        return self


class SimulationOptions(ConfigModel):
    """The keywords of `simulate_study`. conf/data/simulated_choice.yaml describes each."""

    rows: PositiveInt = 2000
    features: int = Field(3, ge=0, le=MAX_TERMS)
    items: int = Field(10, ge=1, le=MAX_ITEMS)
    correlation: float = Field(0, ge=0, lt=1)
    visit_rate: Rate | None = None
    item_rate: Rate | None = None
    slope_sd: NonNegativeFloat = 1.0
    item_spread: NonNegativeFloat | None = None
    prices: bool = False
    groups: NonNegativeInt = 0
    group_sd: NonNegativeFloat = 1.0
    group_features: NonNegativeInt = 0
    taste_sd: NonNegativeFloat = 0.0
    periods: int = Field(0, ge=0, le=MAX_PERIODS)
    period_sd: NonNegativeFloat = 0.4
    period_autocorrelation: float = Field(0.0, gt=-1, lt=1)
    period_features: NonNegativeInt = 0
    period_prices: bool = False
    basket_sd: NonNegativeFloat = 0.0
    holdout: Holdout = 0

    @model_validator(mode="after")
    def validate_structure(self) -> Self:
        """Reject a setting that would have no effect without another."""
        for name, required in (
            ("taste_sd", "groups"),
            ("period_features", "periods"),
            ("period_prices", "periods"),
            ("period_prices", "prices"),
        ):
            if getattr(self, name) and not getattr(self, required):
                raise UserError(f"`{name}` has no effect without `{required}`. Set both.")
        return self


def expand_per_item(value: str | list[Any], items: list[str], setting: str) -> list[Any]:
    """Return a column per item, given those columns or a pattern whose * is the item's name."""
    if isinstance(value, str):
        return [value.replace("*", item) for item in items]
    if len(value) != len(items):
        raise UserError(
            f"`{setting}` names {len(value)} columns for {len(items)} items. Give one per item, "
            "in the same order, or a pattern such as price_*."
        )
    return value


def resolve_substitutes(
    sets: list[list[str]] | None, items: list[str], covariates: list[str]
) -> list[list[str]]:
    """Return the `sets` of substitutes, spelled as in `items`, after validating them."""
    resolved = [resolve_names(names, items, "substitutes") for names in sets or []]
    require_unique_names([name for names in resolved for name in names], "substitutes")
    if any(len(names) < 2 for names in resolved):
        raise UserError("Each list in `substitutes` needs at least two items.")
    if resolved and PRICE not in covariates:
        raise UserError("`substitutes` needs prices: `prices` for a table, `sales` for lines.")
    return resolved


def validate_covariate_names(options: _SharedOptions, covariates: list[str]) -> None:
    """Raise an error if a feature has the name of a value that varies by item."""
    if shared := set(list_variables(options.formula)).intersection(covariates):
        raise UserError(
            f"`formula` names {min(shared)!r}, which varies by item and always has its own slope. "
            "A formula takes only features, which have one value per row."
        )
    require_unique_names([*options.all_features, *covariates], "features")
