"""Estimates from many logs of each world, against the true values."""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from toolkit.bandits.audit.catalog import select_worlds
from toolkit.bandits.audit.config import AuditConfig
from toolkit.bandits.audit.world import AuditWorld
from toolkit.bandits.log import Log
from toolkit.bandits.off_policy import evaluate_off_policy
from toolkit.bandits.policies import Policy
from toolkit.bandits.replay.comparison import run_comparison
from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.evaluators import Evaluator, get_evaluator_class
from toolkit.bandits.replay.online import run_online
from toolkit.common.diagnostics import DiagnosticWarning
from toolkit.common.errors import UserError
from toolkit.common.progress import create_progress_bar

KEYS = ["world", "evaluator", "policy"]
OFF_POLICY = "off_policy"  # the `evaluator` of the off-policy estimators' rows
EXHAUSTED_LOG_COUNT = 50  # enough for the median of the usable horizon
MAX_POPULATION_COUNT = 200

Trial = dict[str, Any]


def run_audit(policies: Mapping[str, Policy], config: AuditConfig) -> pd.DataFrame:
    """Return a row per world, evaluator and policy. `AuditResult.table` lists the columns."""
    evaluators = [get_evaluator_class(name) for name in dict.fromkeys(config.evaluators)]
    worlds, trials = select_worlds(config), []
    with create_progress_bar("Auditing", len(worlds) * config.logs, "log") as bar:
        for world in worlds:
            bar.set_postfix_str(world.name, refresh=False)
            for log_trials in _audit_world(world, policies, evaluators, config):
                trials += log_trials
                bar.update()
    if not trials:
        raise UserError("No evaluator and policy applies to these `worlds`. Choose others.")
    return _summarize_trials(pd.DataFrame(trials))


def _audit_world(
    world: AuditWorld,
    policies: Mapping[str, Policy],
    evaluators: list[type[Evaluator]],
    config: AuditConfig,
) -> Iterator[list[Trial]]:
    """Yield the trials of each log. Contextual policies run only in worlds that have features."""
    rng = np.random.default_rng([config.seed, zlib.crc32(world.name.encode())])
    policies = {
        name: policy
        for name, policy in policies.items()
        if world.feature_count or not policy.contextual
    }
    evaluators = [each for each in evaluators if policies and each.name in world.evaluators]
    settings = config.model_copy(update={"slate_size": world.slate_size, "horizon": world.horizon})
    if evaluators:
        online_settings = settings.model_copy(update={"replicates": config.online_replicates})
        truth = run_online(world, policies, online_settings)
        truth.columns = ["truth", "truth_error"]
    if config.off_policy:
        values = world.estimate_uniform_value(
            min(config.online_replicates, MAX_POPULATION_COUNT), rng
        )
    for index in range(config.logs if evaluators or config.off_policy else 0):
        log, trials = world.draw_log(rng), []
        settings = settings.model_copy(update={"seed": int(rng.integers(2**32))})
        for evaluator in evaluators:
            rows = truth.assign(evaluator=evaluator.name)
            with suppress(UserError):  # a rejected log counts as not scored
                rows = rows.join(_run_evaluator(log, policies, evaluator, settings, truth, world))
                if evaluator.is_finite and index < EXHAUSTED_LOG_COUNT:
                    rows["length"] = _run_until_exhausted(log, policies, evaluator, settings)
            trials += rows.reset_index().to_dict("records")
        if config.off_policy:
            trials += _run_estimators(log, settings, values).reset_index().to_dict("records")
        yield [{"world": world.name.replace("_", " "), **trial} for trial in trials]


def _run_evaluator(
    log: Log,
    policies: Mapping[str, Policy],
    evaluator: type[Evaluator],
    settings: ReplayConfig,
    online: pd.DataFrame,
    world: AuditWorld,
) -> pd.DataFrame:
    comparison = run_comparison(log, policies, evaluator, settings)
    summary, differences = comparison.summary.set_index("policy"), comparison.differences
    diagnostics = comparison.evaluator.collect_diagnostics(comparison.trajectories)
    truth = online["truth"]
    gaps = truth[differences["better"]].to_numpy() - truth[differences["worse"]].to_numpy()
    is_covered = (differences["lower"] <= gaps) & (gaps <= differences["upper"])
    has_verdict = world.has_equal_policies and len(differences)
    columns = {
        "estimate": summary["mean_reward"],
        "lower": summary["lower"],
        "upper": summary["upper"],
        "are_differences_covered": float(is_covered.all()) if len(differences) else np.nan,
        "is_false_verdict": float(differences["settled"].any()) if has_verdict else np.nan,
        "is_unreliable": float(any(each.severity == "failure" for each in diagnostics)),
    }
    return pd.DataFrame(columns, online.index)


def _run_until_exhausted(
    log: Log, policies: Mapping[str, Policy], evaluator: type[Evaluator], settings: ReplayConfig
) -> pd.Series:
    unlimited = settings.model_copy(update={"horizon": "all", "replicates": 1})
    lengths = run_comparison(log, policies, evaluator, unlimited).lengths
    return pd.Series({name: length.item() for name, length in lengths.items()})


def _run_estimators(log: Log, settings: ReplayConfig, values: pd.Series) -> pd.DataFrame:
    """Value the uniform target with each off-policy estimator that has an interval."""
    with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
        result = evaluate_off_policy(log, reward_model=settings.reward_model, seed=settings.seed)
    estimates = result.estimates.dropna(subset="lower").rename(columns={"value": "estimate"})
    return (
        estimates[["estimate", "lower", "upper"]]
        .assign(evaluator=OFF_POLICY, truth=values.mean(), truth_error=values.sem())
        .assign(is_unreliable=0.0)
        .rename_axis("policy")
    )


def _summarize_trials(trials: pd.DataFrame) -> pd.DataFrame:
    optional = ["estimate", "lower", "upper", "length"]
    optional += ["are_differences_covered", "is_false_verdict", "is_unreliable"]
    trials = trials.reindex(columns=trials.columns.union(optional))
    has_interval = trials["lower"].notna()
    is_covered = trials["truth"].between(trials["lower"], trials["upper"])
    groups = trials.assign(
        is_covered=is_covered.astype(float).where(has_interval),
        is_silent_miss=(~is_covered & (trials["is_unreliable"] == 0))
        .astype(float)
        .where(has_interval),
        width=trials["upper"] - trials["lower"],
    ).groupby(KEYS, sort=False)
    estimates, truth = groups["estimate"], groups["truth"].first()
    standard_error = np.hypot(estimates.sem(), groups["truth_error"].first())
    bias = estimates.mean() - truth
    columns = {
        "online": truth,
        "estimate": estimates.mean(),
        "bias": bias,
        "standard_error": standard_error,
        "standard_errors": bias / standard_error,
        "standard_deviation": estimates.std(),
        "width": groups["width"].mean(),
        "coverage": groups["is_covered"].mean(),
        "difference_coverage": groups["are_differences_covered"].mean(),
        "false_verdicts": groups["is_false_verdict"].mean(),
        "unreliable": groups["is_unreliable"].mean(),
        "silent_misses": groups["is_silent_miss"].mean(),
        "scored": estimates.count() / estimates.size(),
        "usable_horizon": groups["length"].median(),
    }
    return pd.DataFrame(columns).reset_index()
