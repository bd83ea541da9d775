"""Evaluators: each turns a log into the streams that replicates run, and scores their matches."""

from toolkit.bandits.replay.evaluators.base import Evaluator
from toolkit.bandits.replay.evaluators.bootstrap import BootstrapEvaluator
from toolkit.bandits.replay.evaluators.classic import ClassicEvaluator
from toolkit.bandits.replay.evaluators.model_based import ModelBasedEvaluator
from toolkit.bandits.replay.evaluators.queue import QueueEvaluator
from toolkit.bandits.replay.evaluators.thinning import ThinningEvaluator
from toolkit.common.errors import UserError, suggest_name

EVALUATORS: dict[str, type[Evaluator]] = {
    evaluator.name: evaluator
    for evaluator in (
        ThinningEvaluator,
        QueueEvaluator,
        ClassicEvaluator,
        BootstrapEvaluator,
        ModelBasedEvaluator,
    )
}


def get_evaluator_class(name: str) -> type[Evaluator]:
    """Return the evaluator with this name, or raise a `UserError`."""
    if name not in EVALUATORS:
        raise UserError(f"`evaluator={name}` is unknown. {suggest_name(str(name), EVALUATORS)}")
    return EVALUATORS[name]
