"""The settings of a replay, and their defaults."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from toolkit.common.config import ConfigModel


class ReplayConfig(ConfigModel):
    """How policies are run. `toolkit.bandits.compare` documents each field."""

    slate_size: PositiveInt = Field(default=1, le=1_000)
    batch_size: PositiveInt = Field(default=10, le=10**9)
    delay: NonNegativeInt = Field(default=0, le=10**12)
    horizon: PositiveInt | Literal["auto", "all"] = "auto"
    replicates: PositiveInt = Field(default=20, le=100_000)
    seed: NonNegativeInt = 0
    reward_model: Any = "auto"
