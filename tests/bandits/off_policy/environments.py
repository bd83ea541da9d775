"""Simulated tables of events, with each arm's true mean reward at every event."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

CONTEXT = ["x0", "x1", "x2"]


class SimulatedEvents(NamedTuple):
    frame: pd.DataFrame
    rates: np.ndarray  # (N, K)
    logger: np.ndarray  # (N, K)


def draw_events(rng, logger, rates, **columns):
    rows = np.arange(len(rates))
    arm = (rng.random((len(rates), 1)) > logger.cumsum(axis=1)[:, :-1]).sum(axis=1)
    reward = (rng.random(len(rates)) < rates[rows, arm]).astype(int)
    frame = pd.DataFrame({"arm": arm, "reward": reward, "propensity": logger[rows, arm], **columns})
    return SimulatedEvents(frame, rates, logger)


def draw_skewed(rng, event_count, rates, skew):
    """The first arm is shown e^skew times as often as the last."""
    logger = softmax(-np.linspace(0, skew, len(rates)))
    return draw_events(rng, np.tile(logger, (event_count, 1)), np.tile(rates, (event_count, 1)))


def draw_personalized(rng, event_count, sharpness=1.0, curvature=0.0, arm_count=6):
    """A softmax logger that knows the linear part of each arm's logit."""
    slopes, curves = np.random.default_rng(0).normal(0, 0.6, (2, 3, arm_count))
    context = rng.normal(size=(event_count, 3))
    terms = np.column_stack([context[:, 0] * context[:, 1], np.sin(2 * context[:, 1:])])
    rates = expit(context @ slopes + curvature * terms @ curves - 0.7)
    logger = softmax(sharpness * context @ slopes, axis=1)
    return draw_events(rng, logger, rates, **dict(zip(CONTEXT, context.T, strict=True)))


def draw_users(rng, sizes):
    """Four arms, and users with their own effects. Every policy earns 0.5 in the population."""
    user = np.repeat(np.arange(len(sizes)), sizes)
    effects = rng.normal(0, 0.7, (len(sizes), 4)) + rng.normal(0, 0.5, (len(sizes), 1))
    return draw_events(rng, np.full((len(user), 4), 0.25), expit(effects[user]), user_id=user)


def draw_launch(rng, event_count):
    """Three equal arms whose rate rises from 0.1 to 0.5. The last is launched halfway."""
    progress = np.arange(event_count) / event_count
    logger = np.where(progress[:, None] < 0.5, [0.7, 0.3, 0], [0.4, 0.2, 0.4])
    rates = np.repeat(0.1 + 0.4 * progress[:, None], 3, axis=1)
    return draw_events(rng, logger, rates, timestamp=10**9 + np.arange(event_count))


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
