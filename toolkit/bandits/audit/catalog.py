"""The worlds of the audit."""

from functools import partial

import numpy as np

from toolkit.bandits.audit.config import AuditConfig
from toolkit.bandits.audit.world import AuditWorld
from toolkit.bandits.replay.evaluators import EVALUATORS
from toolkit.bandits.simulation import compute_power_law
from toolkit.common.errors import UserError, suggest_name

EQUAL_RATES = (0.3, 0.3)
STATIONARY_EVALUATORS = ("replay", "queue", "bootstrap")
MODEL_EVALUATORS = ("replay", "model_based")


def select_worlds(config: AuditConfig) -> list[AuditWorld]:
    """Return the worlds that `config.worlds` names."""
    worlds = [*_create_skewed_worlds(config), *_create_realistic_worlds(config.events)]
    by_name = {world.name: world for world in worlds}
    names = list(by_name if config.worlds == "all" else dict.fromkeys(config.worlds))
    if unknown := [name for name in names if name not in by_name]:
        raise UserError(f"`worlds` names {unknown[0]}. {suggest_name(unknown[0], by_name)}")
    return [by_name[name] for name in names]


def _create_skewed_worlds(config: AuditConfig) -> list[AuditWorld]:
    """Independent clicks at rates from 0.5 to 0.1, under three loggers that ignore the context."""
    return [
        AuditWorld(
            name,
            tuple(EVALUATORS),
            event_count=round(config.rarest / compute_power_law(config.arms, skew).min()),
            arm_count=config.arms,
            slate_size=config.slate_size,
            fixed_horizon=config.horizon,
            rate_range=rate_range,
            skew=skew,
        )
        for name, skew, rate_range in [
            ("uniform", 1, (0.5, 0.1)),
            ("popular_arms_better", config.skew, (0.5, 0.1)),
            ("popular_arms_worse", config.skew, (0.1, 0.5)),
        ]
    ]


def _create_realistic_worlds(event_count: int) -> list[AuditWorld]:
    """Ten arms and a slate of one, with the properties of real logs, alone and combined."""
    create_world = partial(AuditWorld, event_count=event_count)
    user_count = event_count // 100
    late_launch = np.array([[0, 2]] * 9 + [[0.5, 2]])
    rotation = (np.arange(10)[:, None] + [-3, 1]) / 7 + (np.arange(10)[:, None] >= 6) * [0, 1]
    create_personalized = partial(
        create_world,
        evaluators=("model_based",),
        feature_count=5,
        logger_sharpness=2.5,
        min_propensity=1e-4,
        fixed_horizon=event_count // 20,
    )
    return [
        create_world("equal_arms", STATIONARY_EVALUATORS, rate_range=EQUAL_RATES),
        create_world("users", STATIONARY_EVALUATORS, user_count=user_count),
        create_world("few_unequal_users", rate_range=EQUAL_RATES, user_count=20, activity_sd=1),
        create_world("sorted_by_user", user_count=user_count, is_sorted_by_user=True),
        create_world("duplicated_rows", duplicate_share=0.3),
        create_world("drift", phase_count=4),
        create_world("late_arm", rate_range=EQUAL_RATES, trend=1.5, windows=late_launch),
        create_world("rotating_arms", windows=rotation),
        create_world("candidate_column", MODEL_EVALUATORS, candidate_count=4),
        create_world("learning_logger", is_logger_learning=True, min_propensity=0.04),
        create_world("revenue", MODEL_EVALUATORS, rate_range=(0.1, 0.02), mean_amount=120),
        create_world("rare_losses", rate_range=(0.002, 0.002), sign=-1),
        create_world("context", MODEL_EVALUATORS, feature_count=5),
        create_world(
            "noise_features", MODEL_EVALUATORS, rate_range=(0.2, 0.2), feature_count=10, slope_sd=0
        ),
        create_world(
            "users_and_drift", user_count=user_count, phase_count=4, is_sorted_by_user=True
        ),
        create_world(
            "users_rotation_revenue_context",
            user_count=user_count,
            windows=rotation,
            trend=1,
            mean_amount=120,
            feature_count=5,
        ),
        create_personalized("heavy_weights"),
        create_personalized("heavy_weights_users_revenue", user_count=user_count, mean_amount=120),
        create_personalized("model_misses_interaction", interaction_sd=1.5),
        create_personalized("model_misses_features", hidden_count=3),
    ]
