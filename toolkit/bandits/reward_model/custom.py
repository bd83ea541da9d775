"""The user's own scikit-learn estimator as a reward model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from toolkit.bandits.reward_model.base import Regressor, TrainingData
from toolkit.common.errors import UserError

MAX_CELLS = 500_000_000  # events x (features + arms)
MAX_BATCH_CELLS = 10_000_000


@dataclass(frozen=True)
class CustomRegressor(Regressor):
    """A fitted `estimator` of the features and the one-hot arm. A classifier has `classes`."""

    estimator: Any
    arm_count: int
    classes: np.ndarray | None

    def predict(self, features: np.ndarray, arm: np.ndarray) -> np.ndarray:
        size = max(MAX_BATCH_CELLS // (features.shape[1] + self.arm_count), 1)
        batches = (slice(start, start + size) for start in range(0, len(arm), size))
        designs = (_build_design(features[each], arm[each], self.arm_count) for each in batches)
        if self.classes is None:
            parts = [np.ravel(self.estimator.predict(design)) for design in designs]
        else:
            parts = [self.estimator.predict_proba(design) @ self.classes for design in designs]
        return np.concatenate(parts, dtype=np.float64)


def fit_custom(estimator: Any, data: TrainingData, seed: int) -> CustomRegressor:
    """Fit a clone of `estimator`. Any `random_state` that it leaves unset becomes `seed`."""
    if len(data.arm) * (data.features.shape[1] + data.arm_count) > MAX_CELLS:
        raise UserError(
            f"Events x (features + arms) exceeds the limit of {MAX_CELLS:,} for an estimator as "
            "`reward_model`. Give its predictions as `reward_predictions` instead."
        )
    fitted, classes, outcomes = clone(estimator, safe=False), None, data.reward
    if hasattr(fitted, "get_params"):
        parameters = fitted.get_params().items()
        unset = [key for key, value in parameters if key.endswith("random_state") and value is None]
        fitted.set_params(**dict.fromkeys(unset, seed))
    if hasattr(fitted, "__sklearn_tags__") and is_classifier(fitted):
        classes, outcomes = np.unique(data.reward, return_inverse=True)
        if not hasattr(fitted, "predict_proba") or not 2 <= len(classes) <= 20:
            raise UserError(
                "A classifier as `reward_model` needs predict_proba and 2 to 20 distinct rewards "
                f"in each fold; there are {len(classes):,}. Give a regressor."
            )
    fitted.fit(_build_design(data.features, data.arm, data.arm_count), outcomes)
    return CustomRegressor(fitted, data.arm_count, classes)


def _build_design(features: np.ndarray, arm: np.ndarray, arm_count: int) -> np.ndarray:
    return np.hstack([features, arm[:, None] == np.arange(arm_count)], dtype=np.float32)
