"""Replay of the log as it is."""

from collections.abc import Mapping, Sequence

from toolkit.bandits.replay.evaluators.logged_events import LoggedEventEvaluator
from toolkit.bandits.replay.trajectory import Trajectory
from toolkit.common.diagnostics import Diagnostic

MAX_UNBIASED_SKEW = 1.5


class ClassicEvaluator(LoggedEventEvaluator):
    """Every event is used. Biased unless the logger showed all candidates equally often."""

    name = "classic"
    default_horizon = "all"

    def validate_inputs(self) -> None:
        """Propensities are not required."""

    def collect_diagnostics(
        self, trajectories: Mapping[str, Sequence[Trajectory]]
    ) -> list[Diagnostic]:
        has_low_skew = self.log.propensity is None and self.skew <= MAX_UNBIASED_SKEW
        if self.is_uniform_by_design or has_low_skew:
            return []
        message = (
            f"`evaluator=classic` is biased on this log: the logger showed some "
            f"{self.log.arm_noun}s more often (skew {self.skew:,.1f} to 1), and they weigh more."
        )
        return [Diagnostic("biased_evaluator", "warning", message, "Set `evaluator=replay`.")]
