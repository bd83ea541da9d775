"""Simulated production logs with known reward rates, and obp as a peer."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from harness import ONE_THREAD, PEERS

CONTEXT = [f"x{index}" for index in range(6)]
SALE_MEAN, SALE_SPREAD = 30, 0.7


class ProductionLog(NamedTuple):
    """The events, and (N, K) true mean rewards and logger's probabilities."""

    frame: pd.DataFrame
    rates: np.ndarray
    logger: np.ndarray
    targets: dict[str, np.ndarray]


@dataclass(frozen=True)
class ProductionEnvironment:
    """A softmax logger that ranks by a noisy copy of the linear part of each arm's logit."""

    arm_count: int = 12
    sharpness: float = 2.5
    min_propensity: float = 0.0
    base_logit: float = -1.2
    curvature: float = 0.0
    user_sd: float = 0.0
    is_revenue: bool = False

    def draw_log(self, event_count: int, seed: int, sample_seed: int = 0) -> ProductionLog:
        """`seed` draws the arms' effects, and with `sample_seed` the events."""
        effects, rng = np.random.default_rng(seed), np.random.default_rng([seed, sample_seed])
        slopes, *errors = effects.normal(0, 0.4, (3, len(CONTEXT), self.arm_count))
        intercepts = effects.normal(self.base_logit, 0.3, self.arm_count)
        curves = effects.normal(0, self.curvature, (3, self.arm_count))
        x = rng.normal(size=(event_count, len(CONTEXT)))
        x[:, -1] = np.sign(x[:, -1])
        terms = np.column_stack([x[:, 0] * x[:, -1], np.abs(x[:, 1]) - 0.8, np.sign(x[:, 2] - 0.3)])
        logits = intercepts + x @ slopes + terms @ curves
        user = rng.integers(event_count // 20, size=event_count)
        if self.user_sd:
            logits += rng.normal(0, self.user_sd, (event_count // 20, self.arm_count))[user]
        logger = softmax(self.sharpness * (intercepts + x @ (slopes + errors[0] / 2)), axis=1)
        logger = self.min_propensity + (1 - self.arm_count * self.min_propensity) * logger

        arm = (rng.random((event_count, 1)) > logger.cumsum(axis=1)[:, :-1]).sum(axis=1)
        rates, rows = expit(logits), np.arange(event_count)
        reward = (rng.random(event_count) < rates[rows, arm]).astype(float)
        if self.is_revenue:
            reward *= SALE_MEAN * rng.lognormal(-(SALE_SPREAD**2) / 2, SALE_SPREAD, event_count)
            rates *= SALE_MEAN
        frame = pd.DataFrame(x, columns=CONTEXT)
        frame = frame.assign(arm=arm, reward=reward, propensity=logger[rows, arm])
        scores = x @ (slopes + errors[1])
        targets = {
            "uniform": np.full(rates.shape, 1 / self.arm_count),
            "softmax": softmax(2 * scores, axis=1),
            "greedy": np.eye(self.arm_count)[scores.argmax(axis=1)],
        }
        return ProductionLog(
            frame.assign(user_id=user) if self.user_sd else frame, rates, logger, targets
        )


def save_job(
    path: Path, frame: pd.DataFrame, targets: Sequence[np.ndarray], predictions: np.ndarray
) -> Path:
    """Write a log under obp's names."""
    arrays = {f"target{index}": each for index, each in enumerate(targets)}
    names = {"action": "arm", "reward": "reward", "pscore": "propensity", "position": "position"}
    arrays |= {key: frame[name].to_numpy() for key, name in names.items() if name in frame}
    context = frame.filter(CONTEXT).to_numpy()
    np.savez(path, allow_pickle=False, context=context, predictions=predictions, **arrays)
    return path


def run_obp(mode: str, paths: Sequence[Path]) -> list[dict]:
    """The peer's result for each job, on one thread. uv gives it an environment of its own."""
    command = ["uv", "run", "-q", "--script", PEERS / "off_policy_obp.py", mode, *paths]
    return json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))
