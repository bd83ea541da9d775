# /// script
# requires-python = ">=3.10,<3.11"
# dependencies = ["obp==0.5.7", "matplotlib<3.9", "numpy<2"]
# ///
"""obp's estimators on saved logs. Usage: off_policy_obp.py accuracy|speed FILE.npz ..."""

import json
import sys
import time

import numpy as np
from obp import ope
from sklearn.ensemble import HistGradientBoostingRegressor

THRESHOLDS = [5, 10, 20, 50, 100, 200, 500, 1000, 5000, np.inf]
BOOTSTRAP_SAMPLES = 100  # the default of obp's OffPolicyEvaluation


def create_feedback(job: dict[str, np.ndarray]) -> dict:
    feedback = {name: job[name] for name in ("action", "reward", "pscore", "context")}
    sizes = {"n_rounds": len(job["action"]), "n_actions": job["predictions"].shape[1]}
    return feedback | sizes | {"position": job.get("position")}


def estimate_values(job: dict[str, np.ndarray]) -> dict[str, float]:
    """Every estimator on the first target, with obp's own cross-fitted boosted trees."""
    feedback = create_feedback(job)
    model = ope.RegressionModel(
        HistGradientBoostingRegressor(random_state=0), feedback["n_actions"]
    )
    predictions = model.fit_predict(
        job["context"], job["action"], job["reward"], n_folds=3, random_state=0
    )
    squares = [each**2 for each in THRESHOLDS]
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DirectMethod(),
        ope.DoublyRobust(),
        ope.SelfNormalizedDoublyRobust(),
    ]
    for method in ("slope", "mse"):
        for name, estimator, lambdas in [
            ("clipped ipw", ope.InverseProbabilityWeightingTuning, THRESHOLDS),
            ("clipped dr", ope.DoublyRobustTuning, THRESHOLDS),
            ("switch-dr", ope.SwitchDoublyRobustTuning, THRESHOLDS),
            ("dr-os", ope.DoublyRobustWithShrinkageTuning, squares),
            ("sg-dr", ope.SubGaussianDoublyRobustTuning, [1 / each for each in THRESHOLDS]),
        ]:
            label = f"{name} ({method})"
            estimators.append(estimator(list(lambdas), tuning_method=method, estimator_name=label))
    evaluation = ope.OffPolicyEvaluation(feedback, estimators)
    return evaluation.estimate_policy_values(job["target0"][..., None], predictions)


def time_evaluation(job: dict[str, np.ndarray]) -> dict:
    """Four estimators with bootstrap intervals for each target, from the given predictions."""
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DirectMethod(),
        ope.DoublyRobust(),
    ]
    start, values = time.perf_counter(), {}
    evaluation = ope.OffPolicyEvaluation(create_feedback(job), estimators)
    for name in sorted(each for each in job if each.startswith("target")):
        target, predictions = np.atleast_3d(job[name], job["predictions"])
        values[name] = evaluation.estimate_policy_values(target, predictions)
        evaluation.estimate_intervals(
            target, predictions, n_bootstrap_samples=BOOTSTRAP_SAMPLES, random_state=0
        )
    return {"seconds": time.perf_counter() - start, "values": values}


if __name__ == "__main__":
    run_job = {"accuracy": estimate_values, "speed": time_evaluation}[sys.argv[1]]
    print(json.dumps([run_job(dict(np.load(path))) for path in sys.argv[2:]]))
