"""A shallow decision tree that approximates the greedy policy, for people to read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.bandits.context import ContextFeature
from toolkit.bandits.learning.learners import ArmScorer, LearningProblem, choose_arms
from toolkit.common.results import Plot

MIN_LEAF_SHARE = 0.01
MIN_SPLIT_GAIN = 0.005  # of the greedy policy's predicted gain over the best single arm
REGRET_QUANTILES = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Node:
    """A leaf, or a split whose first child has `feature` at most `threshold`.

    Attributes:
        scores: (K,) each arm's mean predicted reward in this node.
        arm_title: Of the arm with the highest score.
        share: Of the training events, those in this node.
        value: The predicted reward of this subtree's choices, times `share`.
        conditions: The condition that leads to each child, in the user's units.
    """

    scores: np.ndarray
    arm_title: str
    share: float
    value: float
    children: tuple[Node, ...] = ()
    conditions: tuple[str, ...] = ()
    feature: int = 0
    threshold: float = 0.0

    def iterate_leaves(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Node]]:
        """Each leaf, with the conditions that lead to it."""
        if not self.children:
            yield path, self
        for condition, child in zip(self.conditions, self.children, strict=True):
            comparison = condition.rpartition(" ")[0]  # a later bound implies an earlier one
            is_bound = comparison.endswith(("<=", ">"))
            kept = [each for each in path if not (is_bound and each.startswith(f"{comparison} "))]
            yield from child.iterate_leaves((*kept, condition))


@dataclass(frozen=True)
class TreeScorer(ArmScorer):
    """Each leaf ranks the arms, so that the policy can follow each event's candidates."""

    root: Node

    @classmethod
    def fit(cls, problem: LearningProblem) -> Self:
        """Fit regression trees to the arms' regrets, and keep the one that earns the most.

        Regrets are capped at several levels, since differences among poor arms do not matter.
        """
        from sklearn.tree import DecisionTreeRegressor

        rows = np.arange(len(problem.features))
        roots = [_create_leaf(problem, rows)]
        best = problem.predictions[rows, choose_arms(problem.predictions, problem.is_allowed)]
        min_gain = MIN_SPLIT_GAIN * (best.mean() - roots[0].value)
        regrets = (best[:, None] - problem.predictions[:, problem.is_allowed.any(axis=0)]).clip(0)
        if problem.features.size and min_gain > 0:
            for cap in np.quantile(regrets[regrets > 0], REGRET_QUANTILES):
                tree = DecisionTreeRegressor(
                    max_depth=problem.max_depth,
                    min_samples_leaf=MIN_LEAF_SHARE,
                    random_state=problem.seed,
                )
                tree.fit(problem.features, regrets.clip(max=cap) / cap)
                roots.append(_convert_node(tree.tree_, 0, problem, rows, min_gain))
        return cls(max(roots, key=lambda root: root.value))

    def score_arms(self, features: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        scores, pending = np.empty(is_allowed.shape), [(self.root, np.arange(len(features)))]
        for node, rows in pending:
            if node.children:
                is_left = features[rows, node.feature] <= np.float64(node.threshold)
                pending += zip(node.children, (rows[is_left], rows[~is_left]), strict=True)
            else:
                scores[rows] = node.scores
        return scores

    def build_rule_table(self) -> pd.DataFrame:
        """A row per leaf: condition, arm, share_of_events, predicted_reward."""
        rows = [
            (" and ".join(path) or "always", leaf.arm_title, leaf.share, leaf.value / leaf.share)
            for path, leaf in self.root.iterate_leaves()
        ]
        return pd.DataFrame(
            rows, columns=["condition", "arm", "share_of_events", "predicted_reward"]
        )

    def draw_plots(self) -> list[Plot]:
        from toolkit.bandits.learning.plots import plot_tree

        return [plot_tree(self.root, self.build_rule_table())]


def _create_leaf(problem: LearningProblem, rows: np.ndarray) -> Node:
    scores, is_allowed = problem.average_predictions(rows), problem.is_allowed[rows]
    rewards = problem.predictions[rows, choose_arms(scores, is_allowed)]
    count = len(problem.features)
    return Node(
        scores, problem.arm_titles[int(scores.argmax())], len(rows) / count, rewards.sum() / count
    )


def _convert_node(
    tree: Any, index: int, problem: LearningProblem, rows: np.ndarray, min_gain: float
) -> Node:
    """Node `index` of a scikit-learn `tree`, without the splits that gain under `min_gain`."""
    leaf = _create_leaf(problem, rows)
    if tree.children_left[index] < 0:
        return leaf
    feature, threshold = int(tree.feature[index]), tree.threshold[index]
    is_left = problem.features[rows, feature] <= threshold
    children = (
        _convert_node(tree, tree.children_left[index], problem, rows[is_left], min_gain),
        _convert_node(tree, tree.children_right[index], problem, rows[~is_left], min_gain),
    )
    value = sum(child.value for child in children)
    if value - leaf.value < min_gain:
        return leaf
    conditions = _describe_split(problem.feature_descriptions[feature], threshold)
    return Node(
        leaf.scores, leaf.arm_title, leaf.share, value, children, conditions, feature, threshold
    )


def _describe_split(feature: ContextFeature, threshold: float) -> tuple[str, str]:
    if feature.level is not None:
        return f"{feature.column} is not {feature.level}", f"{feature.column} is {feature.level}"
    decimals = max(2 - int(np.floor(np.log10(feature.scale))), 1)
    bound = f"{feature.mean + feature.scale * threshold:z.{decimals}f}"
    return f"{feature.column} <= {bound}", f"{feature.column} > {bound}"
