"""The settings of an audit, and their defaults."""

from typing import Literal

from pydantic import Field

from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.evaluators import EVALUATORS


class AuditConfig(ReplayConfig):
    """`toolkit.bandits.audit_evaluators` documents each field."""

    worlds: list[str] | Literal["all"] = "all"
    evaluators: list[str] = Field(default=list(EVALUATORS))
    off_policy: bool = True
    logs: int = Field(default=100, ge=2, le=100_000)
    online_replicates: int = Field(default=2_000, ge=2, le=100_000)
    replicates: int = Field(default=10, ge=2, le=1_000)
    reward_model: Literal["auto", "linear"] = "linear"
    events: int = Field(default=20_000, ge=2_000, le=1_000_000)
    arms: int = Field(default=20, ge=2, le=1_000)
    rarest: int = Field(default=100, ge=1, le=10_000)
    skew: float = Field(default=20, ge=1, le=100)
    slate_size: int = Field(default=5, ge=1, le=1_000)
    horizon: int = Field(default=400, ge=1, le=1_000_000)
