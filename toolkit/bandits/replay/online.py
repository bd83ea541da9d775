"""The reference for every evaluator: policies that run online in a simulated environment."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from toolkit.bandits.engine.policy_runner import MatchHistory, Stream
from toolkit.bandits.log import Log
from toolkit.bandits.policies import Policy
from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.evaluators.classic import ClassicEvaluator
from toolkit.bandits.replay.replicates import create_runners, run_replicates, validate_policies
from toolkit.common.errors import UserError

ONLINE_SEED = 2
MAX_EVENTS = 50_000_000


class OnlineEnvironment(Protocol):
    """A simulation that can produce new users without limit."""

    @property
    def arm_count(self) -> int:
        """K."""

    def draw_online_log(self, event_count: int, rng: np.random.Generator) -> Log:
        """Return new events in order, each of which looks at one of its candidates uniformly."""


def run_online(
    world: OnlineEnvironment, policies: Mapping[str, Policy], protocol: ReplayConfig
) -> pd.DataFrame:
    """Measure each policy's true value in a simulated environment.

    Every replicate has new users. Each looks at one arm, drawn uniformly, and responds if it is in
    the slate.

    Args:
        world: An environment from `toolkit.bandits.simulation`.
        policies: By name.
        protocol: The settings. Its `horizon` must be a number.

    Returns:
        Indexed by policy: the `mean_reward` of its first `horizon` responses, and its
        `standard_error`.
    """
    horizon = protocol.horizon
    if isinstance(horizon, str):
        raise UserError(
            f"An online run has no log to derive `horizon={horizon}` from. Give a number."
        )
    event_count = int((horizon + 8 * np.sqrt(horizon) + 30) * world.arm_count / protocol.slate_size)
    if event_count > MAX_EVENTS:
        raise UserError(f"A replicate would exceed {MAX_EVENTS:,} events. Lower `horizon`.")
    example = world.draw_online_log(event_count, np.random.default_rng(0))
    validate_policies(policies, example, protocol.slate_size)

    def create_stream(replicate: int, rng: np.random.Generator) -> Stream:
        log = world.draw_online_log(event_count, rng)
        return ClassicEvaluator(log, policies, protocol).create_stream(replicate, rng)

    def compute_mean(_: Stream, history: MatchHistory, __: int) -> float:
        return history.matches["reward"].mean()

    runners, seed = create_runners(policies, example, protocol), (protocol.seed, ONLINE_SEED)
    means = run_replicates(runners, create_stream, compute_mean, horizon, protocol.replicates, seed)
    table = pd.DataFrame(means).rename_axis(columns="policy")
    return pd.DataFrame({"mean_reward": table.mean(), "standard_error": table.sem()})
