"""The schemas and the defaults of the sampler's settings."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from toolkit.common.config import ConfigModel

DEFAULT_CHAINS, DEFAULT_DRAWS = 4, 1000
DEFAULT_WARMUP = {"fast": 200, "nuts": 1000}

SamplerName = Literal["fast", "nuts"]


class ChainSettings(ConfigModel):
    """The number and the length of the chains. `warmup=None` is the sampler's default."""

    chains: int = Field(DEFAULT_CHAINS, ge=1, le=64)
    draws: int = Field(DEFAULT_DRAWS, ge=10, le=1_000_000)
    warmup: Annotated[int, Field(ge=10, le=100_000)] | None = None


class SamplerSettings(ChainSettings):
    """The `sampler` config group."""

    kind: SamplerName = "fast"

    def to_keywords(self) -> dict[str, Any]:
        """`sampler`, `chains`, `draws` and `warmup`, as keywords of `sample`."""
        return {"sampler": self.kind, **self.model_dump(exclude={"kind"})}


class SamplingSettings(ChainSettings):
    """All keywords of `sample`."""

    sampler: SamplerName = "fast"
    seed: int = Field(0, ge=0, lt=2**32)
    device: Literal["cpu", "gpu"] = "cpu"
    threads: PositiveInt | Literal["auto"] = "auto"
