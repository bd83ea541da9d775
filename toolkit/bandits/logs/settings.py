"""The settings that say how a table of events is read."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from toolkit.common.io.columns import normalize_name, require_distinct_columns
from toolkit.common.io.options import ReadOptions

DEFAULT_PROPENSITY_COLUMN = "propensity"


def _list_names(names: object) -> object:
    if isinstance(names, str | int):
        return [names]
    return names if not hasattr(names, "__iter__") else list(dict.fromkeys(names))


OrderSetting = Literal["auto", "shuffle", "file", "time"]
Logging = Literal["unknown", "context_free"]
ColumnNames = Annotated[list[str], BeforeValidator(_list_names)]
RewardRange = Literal["auto"] | tuple[float, float]


class LogSettings(ReadOptions):
    """The keywords of `from_frame`, which documents them."""

    arm: str = "arm"
    reward: str = "reward"
    propensity: str | None = DEFAULT_PROPENSITY_COLUMN
    logging: Logging = "unknown"
    context: ColumnNames = Field(default_factory=list)
    categorical: ColumnNames = Field(default_factory=list)
    user: str | None = "auto"
    candidates: str | None = "auto"
    position: str | None = None
    reward_range: RewardRange = "auto"
    order: OrderSetting = "auto"
    time: str | None = None
    time_format: str | None = None
    min_events: PositiveInt = 1

    @field_validator("reward_range")
    @classmethod
    def check_reward_range(cls, bounds: RewardRange) -> RewardRange:
        if bounds != "auto" and bounds[0] >= bounds[1]:
            raise ValueError("`reward_range` must be [LOW,HIGH], with LOW below HIGH.")
        return bounds

    @model_validator(mode="after")
    def check_roles(self) -> Self:
        """No column that is known only after the choice may describe the event before it."""
        outcomes = {"arm": self.arm, "reward": self.reward, "propensity": self.propensity}
        require_distinct_columns(outcomes | {"context": self.context})
        named = {role: getattr(self, role) for role in ("user", "candidates", "position", "time")}
        require_distinct_columns(outcomes | {k: v for k, v in named.items() if v != "auto"})
        context = {normalize_name(name) for name in self.context}
        for name in self.categorical:
            if normalize_name(name) not in context:
                raise ValueError(f"`categorical` names {name!r}. Add it to `context` too.")
        return self
