"""Learning from a reward model, with doubly robust scores from the log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolkit.bandits.engine.memory import SimulatedResponses
from toolkit.bandits.engine.policy_runner import MatchHistory, Stream
from toolkit.bandits.policies import Policy
from toolkit.bandits.replay.doubly_robust import (
    Correction,
    DoublyRobustErrors,
    SimulatedTrajectory,
    summarize_correction,
)
from toolkit.bandits.replay.drift import measure_drift_share
from toolkit.bandits.replay.evaluators.base import Evaluator
from toolkit.bandits.replay.intervals import NormalErrors
from toolkit.bandits.replay.replicates import create_rng
from toolkit.bandits.replay.trajectory import Trajectory
from toolkit.bandits.reward_model import RewardModel, fit_reward_model
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError

CELLS_PER_FOLD = 500_000  # predictions of all arms, unless that leaves under MIN_CONTEXTS events
MIN_CONTEXTS = 2_000
MAX_ARMS = 10_000
CONTEXT_SEED = 5
MAX_STANDARD_ERRORS = 3.5
MAX_RELATIVE_CORRECTION = 0.05  # in standard deviations of the reward
MIN_OBSERVED_SHARE = 0.5


@dataclass(frozen=True)
class _FreshOutput:
    """One chunk, with a new output array for each policy that iterates over it."""

    chunk: SimulatedResponses

    def __iter__(self) -> Iterator[SimulatedResponses]:
        yield self.chunk._replace(probe_hits=np.zeros(len(self.chunk.probe_row), np.bool_))


class ModelBasedEvaluator(Evaluator):
    """The policy learns from a reward model, and is scored doubly robustly on logged events.

    Each replicate uses one fold of the log, and the model that was fitted to the other folds. So
    no reward that scores a policy has influenced what it learned.
    """

    name = "model_based"
    chunk_type = SimulatedResponses
    is_finite = False
    uses_context = True
    starvation_hint = "Raise `horizon`."

    def validate_inputs(self) -> None:
        super().validate_inputs()
        if len(self.log.arms) > MAX_ARMS:
            raise UserError(
                f"`evaluator=model_based` predicts every arm's reward, and is limited to "
                f"{MAX_ARMS:,} arms; {self.log.name} has {len(self.log.arms):,}. Drop rare arms."
            )

    @property
    def safe_horizon(self) -> int:
        """The matches of a uniform log of this size. Any other horizon can be requested."""
        return max(1, int(self.expected_matches))

    @cached_property
    def model(self) -> RewardModel:
        """The cross-fitted reward model."""
        return fit_reward_model(self.log, self.config.reward_model, self.config.seed, self.threads)

    def prepare_streams(self, horizon: int) -> None:
        """Predict every arm's reward for a sample of each fold's contexts."""
        folds, rng = self.model.folds, create_rng(self.config.seed, CONTEXT_SEED)
        size = max(MIN_CONTEXTS, CELLS_PER_FOLD // len(self.log.arms))
        self._horizon = horizon
        self._fold_rows = [
            np.flatnonzero(folds == fold).astype(np.int32) for fold in np.unique(folds)
        ]
        self._context_rows = [np.sort(rng.permutation(rows)[:size]) for rows in self._fold_rows]
        self._predictions = [self.model.predict_all_arms(rows) for rows in self._context_rows]
        predictions = self.model.logged_predictions.clip(*self.log.reward_range)
        self._errors = self.arrays.reward - predictions
        slot_counts = self.config.slate_size
        if (sets := self.log.candidates) is not None:
            slot_counts = np.minimum(slot_counts, sets.sizes)[sets.set_index]
        self._weights = 1 / (slot_counts * self.log.compute_propensities())
        self._max_weight = np.sqrt(len(self.arm))  # Ionides (2008)

    def create_stream(self, replicate: int, rng: np.random.Generator) -> Stream:
        fold, horizon = replicate % len(self._fold_rows), self._horizon
        probes, contexts = self._fold_rows[fold], self._context_rows[fold]
        indices = ((np.arange(horizon) + rng.random()) * len(contexts) / horizon).astype(np.int32)
        if self.log.order == "shuffle":
            probes = rng.permutation(probes)
            indices = rng.permutation(rng.permutation(len(contexts)).astype(np.int32)[indices])
        rows = contexts[indices]
        match_probabilities = np.broadcast_to(self.match_probabilities, len(self.arm))[rows]
        chunk = self._draw_noise(rng)._replace(
            row=rows,
            event=np.cumsum(rng.geometric(match_probabilities)) - 1,
            prediction_row=indices,
            predictions=self._predictions[fold],
            bounds=self.log.reward_range,
            probe_row=probes,
            probe_arm=self.arm[probes],
            probe_offsets=np.arange(horizon + 1) * len(probes) // horizon,
        )
        return Stream(_FreshOutput(chunk), self.arrays, False, self.has_stable_candidates(probes))

    @cached_property
    def _outcome_groups(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The rewards below and above their mean, if most rewards have one value."""
        reward = self.arrays.reward
        is_high = reward > reward.mean()
        if not is_high.any() or np.mean(reward == np.quantile(reward, 0.5, method="lower")) < 0.5:
            return None
        return reward[~is_high], reward[is_high]

    def _draw_noise(self, rng: np.random.Generator) -> SimulatedResponses:
        """Define rewards whose mean is the prediction, and whose shape is that of the log's.

        Clicks and revenue are drawn from a mixture of the log's low and high rewards. Other
        rewards are the prediction plus a held-out error.
        """
        size = self._horizon
        if self._outcome_groups is None:
            errors = rng.choice(self._errors, size) - self._errors.mean()
            return SimulatedResponses(slope=1.0, cutoff=errors, outcomes=np.c_[errors, errors])
        low, high = self._outcome_groups
        outcomes = np.c_[rng.choice(low, size), rng.choice(high, size)]
        return SimulatedResponses(
            cutoff=rng.uniform(low.mean(), high.mean(), size), outcomes=outcomes
        )

    def score_history(self, stream: Stream, history: MatchHistory, replicate: int) -> Trajectory:
        chunk, arms = history.last_chunk, history.matches["arm"].copy()
        hits = np.flatnonzero(chunk.probe_hits)
        rows = chunk.probe_row[hits]
        weights = np.minimum(self._weights[rows], self._max_weight)
        return SimulatedTrajectory(
            self.log,
            chunk.row,
            history.event_count,
            history.replaced_count,
            None if replicate else chunk.event,
            chosen_arms=arms,
            predictions=chunk.predictions[chunk.prediction_row, arms].astype(np.float64),
            probe_rows=rows,
            probe_steps=np.searchsorted(chunk.probe_offsets, hits, side="right") - 1,
            probe_weights=weights * len(arms) / len(chunk.probe_row),
            probe_errors=self._errors[rows],
        )

    def get_strata(self, policy: Policy) -> None:
        """The rows that score a policy do not affect what it learns, so leverage is 1."""

    def fit_error_model(self, trajectories: Sequence[Trajectory]) -> NormalErrors:
        sides = np.maximum([-self._errors, self._errors], 0)
        sizes = [
            side @ side / side.sum() if side.any() else np.ptp(self.log.reward_range)
            for side in sides
        ]
        return DoublyRobustErrors(summarize_correction(trajectories), np.array(sizes))

    def collect_diagnostics(
        self, trajectories: Mapping[str, Sequence[Trajectory]]
    ) -> list[Diagnostic]:
        corrections = {name: summarize_correction(runs) for name, runs in trajectories.items()}
        failures = [
            self._check_corrections(corrections),
            self._check_support(corrections),
            self._check_horizon(),
            self._check_unexplained_signal(),
        ]
        return [*filter(None, failures), *self.model.diagnostics]

    def _check_corrections(self, corrections: Mapping[str, Correction]) -> Diagnostic | None:
        tolerance = MAX_RELATIVE_CORRECTION * self.arrays.reward.std()
        errors = [
            f"{name} by {-correction.value:+.2g}"
            for name, correction in corrections.items()
            if abs(correction.value)
            > max(tolerance, MAX_STANDARD_ERRORS * correction.standard_error)
        ]
        message = (
            f"The logged events show that the reward model misjudges {', '.join(errors)}. The "
            "scores are corrected, but the policies learned from wrong rewards."
        )
        hint = "Add the features that the logger used to `context`, or change `reward_model`."
        return Diagnostic("reward_model_biased", "failure", message, hint) if errors else None

    def _check_support(self, corrections: Mapping[str, Correction]) -> Diagnostic | None:
        name = min(corrections, key=lambda name: corrections[name].observed_share)
        if (share := corrections[name].observed_share) >= MIN_OBSERVED_SHARE:
            return None
        message = (
            f"The logger almost never showed {1 - share:.0%} of the choices of {name}, so their "
            "rewards come from the reward model alone."
        )
        hint = "Use a longer log, or one from a logger that explores more."
        return Diagnostic("reward_model_extrapolates", "failure", message, hint)

    def _check_horizon(self) -> Diagnostic | None:
        if self._horizon <= len(self.arm):
            return None
        message = (
            f"The horizon of {self._horizon:,} exceeds the log's {len(self.arm):,} events. Online, "
            "a policy would learn more than the reward model knows."
        )
        return Diagnostic("horizon_exceeds_log", "failure", message, "Lower `horizon`.")

    def _check_unexplained_signal(self) -> Diagnostic | None:
        """A policy cannot learn a signal that the model lacks, and no correction reveals that."""
        message = "Online, a policy could learn from {}, which the reward model does not capture."
        if measure_drift_share(replace(self.log, reward=self._errors)):
            message, hint = message.format("the drift in rewards"), "Set `evaluator=replay`."
            return Diagnostic("reward_model_underfits", "failure", message, hint)
        if isinstance(self.config.reward_model, str):  # the built-in ones have a linear part
            return None
        linear = fit_reward_model(self.log, "linear", self.config.seed, self.threads)
        excess = self._errors**2 - (self.arrays.reward - linear.logged_predictions) ** 2
        if excess.mean() <= MAX_STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)):
            return None
        message = message.format("linear effects of the context")
        return Diagnostic("reward_model_underfits", "failure", message, "Set `reward_model=auto`.")
