"""The error of `evaluator=model_based` against the online value, for three settings of LinUCB.

Each simulated log has 200,000 events, 20 arms and 5 features, from a personalised logger with
propensities down to 1e-4. The horizon is 3,000.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import create_parser, print_table

from toolkit.bandits import compare
from toolkit.bandits.audit.world import AuditWorld
from toolkit.bandits.policies import LinUCB
from toolkit.bandits.replay.config import ReplayConfig
from toolkit.bandits.replay.online import run_online

POLICIES = {str(alpha): LinUCB(alpha=alpha) for alpha in (0.05, 0.5, 3)}
CLEAR_DIFFERENCE = 0.03  # between two online values


def measure_errors(event_count: int, horizon: int, log_count: int) -> Iterator[list[str]]:
    logger = {"logger_sharpness": 2.5, "min_propensity": 1e-4}
    world = AuditWorld("a log", event_count=event_count, arm_count=20, feature_count=5, **logger)
    config, rng = ReplayConfig(horizon=horizon, replicates=15 * log_count), np.random.default_rng(7)
    online, summaries = run_online(world, POLICIES, config)["mean_reward"], []
    for seed in range(log_count):
        with warnings.catch_warnings(action="ignore"):
            settings = {"evaluator": "model_based", "horizon": horizon, "seed": seed}
            summaries.append(compare(world.draw_log(rng), POLICIES, **settings).summary)
    table = pd.concat(summaries, keys=range(log_count)).unstack()
    for name, truth in online.items():
        values = table["mean_reward"]
        others = online.index[abs(online - truth) > CLEAR_DIFFERENCE]
        is_ranked = (values[others].gt(values[name], axis=0) == (online[others] > truth)).all(
            axis=1
        )
        is_covered = (table["lower"][name] <= truth) & (truth <= table["upper"][name])
        numbers = [truth, values[name].mean() - truth, values[name].std()]
        shares = [f"{share.mean():.0%}" for share in (is_covered, is_ranked)]
        yield [name, *(f"{number:.3f}" for number in numbers), *shares]


if __name__ == "__main__":
    sizes = (5_000, 300, 2) if create_parser(__doc__).parse_args().quick else (200_000, 3_000, 20)
    header = ["alpha", "online", "bias", "sd over logs", "coverage", "ranked correctly"]
    print_table(header, measure_errors(*sizes))
