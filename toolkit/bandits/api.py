"""Replay and its audit from Python: tables and policies in, tables and figures out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import PositiveInt

from toolkit.bandits.audit.config import AuditConfig
from toolkit.bandits.audit.result import AuditResult
from toolkit.bandits.log import Log
from toolkit.bandits.logs import from_frame
from toolkit.bandits.policies import UCB1, EpsilonGreedy, LinUCB, Policy, Random, Thompson
from toolkit.bandits.replay.comparison import run_comparison
from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.evaluators import get_evaluator_class
from toolkit.bandits.replay.report.plots import get_fixed_colors
from toolkit.bandits.replay.result import ReplayResult
from toolkit.common.config import ConfigModel, validate_arguments
from toolkit.common.cores import resolve_thread_count
from toolkit.common.diagnostics import emit_warnings
from toolkit.common.errors import UserError
from toolkit.common.io.tables import TableSource

Policies = Sequence[Policy] | Mapping[str, Policy]

DEFAULTS = ReplayConfig()
AUDITED_POLICIES = (Random(), EpsilonGreedy(), UCB1(), Thompson(), LinUCB())


class _ThreadConfig(ConfigModel):
    threads: PositiveInt | Literal["auto"]


def compare(
    log: TableSource | Log,
    policies: Policies,
    *,
    evaluator: str = "replay",
    slate_size: int = DEFAULTS.slate_size,
    batch_size: int = DEFAULTS.batch_size,
    delay: int = DEFAULTS.delay,
    horizon: int | Literal["auto", "all"] | None = None,
    replicates: int = DEFAULTS.replicates,
    reward_model: Any = DEFAULTS.reward_model,
    seed: int = DEFAULTS.seed,
    threads: int | Literal["auto"] = "auto",
    **columns: Any,
) -> ReplayResult:
    """Estimate what each policy would earn online, from a log, and rank the policies.

    Args:
        log: A row per event, as a DataFrame or a path. Or a `Log`.
        policies: A list of policies, or a dict that names them.
        evaluator: `replay`, `model_based`, `queue`, `bootstrap` or `classic`.
        slate_size: The number of distinct arms that a policy offers at a time.
        batch_size: The events of the evaluator's stream between updates of a policy.
        delay: The further events before a reward is known.
        horizon: The matches to score: a number, `auto` or `all`. By default `all` under `classic`,
            and otherwise `auto`.
        replicates: The runs of each policy. One gives no interval.
        reward_model: For `model_based`: `auto`, `linear` or a scikit-learn estimator.
        seed: Determines every random number.
        threads: The count changes no result.
        **columns: How to read a table: the keywords of `from_frame`, such as `arm`, `reward`,
            `propensity`, `context`, `user`, `time`, `candidates` and `logging`.

    Returns:
        The estimates, their differences and the diagnostics. Each diagnostic that is a warning or
        a failure is also issued as a `DiagnosticWarning`.
    """
    evaluator_class, named_policies = get_evaluator_class(evaluator), _label_policies(policies)
    config = validate_arguments(
        ReplayConfig,
        slate_size=slate_size,
        batch_size=batch_size,
        delay=delay,
        horizon=evaluator_class.default_horizon if horizon is None else horizon,
        replicates=replicates,
        reward_model=reward_model,
        seed=seed,
    )
    thread_count = resolve_thread_count(validate_arguments(_ThreadConfig, threads=threads).threads)
    if not isinstance(log, Log):
        log = from_frame(log, **columns)
    elif columns:
        raise UserError(
            f"`{next(iter(columns))}` applies only to a table, not to a Log. Remove it."
        )
    result = ReplayResult(
        run_comparison(log, named_policies, evaluator_class, config, thread_count)
    )
    emit_warnings(result.diagnostics)
    return result


def audit_evaluators(policies: Policies = AUDITED_POLICIES, **settings: Any) -> AuditResult:
    """Measure the bias and coverage of the evaluators and the off-policy estimators.

    Each simulated log is read with default settings, and each estimate is compared with the
    policy's value when it runs online in the same world.

    Args:
        policies: A list of policies, or a dict that names them. Contextual ones run only in the
            worlds that have features.
        **settings: `worlds` (names, or `all`), `evaluators` (names) and `off_policy` (whether to
            add the estimators) select the cases. `logs` are drawn from each world, each is run for
            `replicates`, and `online_replicates` give the true values. `events` is the size of a
            log, except in the three worlds of skewed loggers, which take `arms`, `rarest` (the
            events of the rarest arm), `skew`, `slate_size` and `horizon`. `batch_size`, `delay`,
            `reward_model` and `seed` are as for `compare`.

    Returns:
        A row per world, evaluator and policy, a summary, and a verdict for each evaluator.
    """
    from toolkit.bandits.audit.study import run_audit  # imports the off-policy estimators

    config, named_policies = validate_arguments(AuditConfig, **settings), _label_policies(policies)
    result = AuditResult(
        run_audit(named_policies, config), config, get_fixed_colors(named_policies)
    )
    emit_warnings(result.diagnostics)
    return result


def _label_policies(policies: Policies) -> dict[str, Policy]:
    if isinstance(policies, Policy | type | str):
        raise UserError("`policies` must be a list or a dict of policies, as in [Thompson()].")
    for policy in policies.values() if isinstance(policies, Mapping) else policies:
        if not isinstance(policy, Policy):
            raise UserError(f"{policy!r:.60} is not a policy. Give instances, as in [Thompson()].")
    if isinstance(policies, Mapping):
        return {str(name): policy for name, policy in policies.items()}
    names = [getattr(policy, "kind", type(policy).__name__) for policy in policies]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"Two policies are both {repeated[0]}. Give a dict that names each.")
    return dict(zip(names, policies, strict=True))
