"""Time that a user's compiled policy takes, against the same one built in, on simulated logs.

The user's file is a copy of the built-in's source, so only the way it is loaded differs.
"""

import inspect
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import create_parser, print_table
from harness.replay import create_stream, measure_engine_rate

from toolkit.bandits.policies import UCB1, Policy, Thompson
from toolkit.bandits.policies.from_file import PolicyFile
from toolkit.bandits.simulation import create_movie_environment


def load_as_user_policy(policy: type[Policy], directory: str) -> Policy:
    path, name = Path(directory, "mine.py"), policy.__name__
    path.write_text(f"{inspect.getsource(inspect.getmodule(policy))}\nclass Mine({name}): ...\n")
    return PolicyFile(kind="file", path=path).load("mine")


def measure_cases(per_arm: int, seconds: float) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for arms in (100, 3500):
        log = create_movie_environment(arms, 1, rng).draw_log(arms * per_arm, rng)
        stream = create_stream(log, "replay")
        for policy in (UCB1, Thompson):
            with tempfile.TemporaryDirectory() as directory:
                own = measure_engine_rate(
                    load_as_user_policy(policy, directory), log, stream, seconds
                )
            built_in = measure_engine_rate(policy(), log, stream, seconds)
            yield [f"{arms:,}", policy().kind, f"{own / 1e6:,.1f}", f"{built_in / own:.2f}x"]


if __name__ == "__main__":
    sizes = (100, 0.1) if create_parser(__doc__).parse_args().quick else (1500, 2)
    print_table(
        ["arms", "policy", "own: million events/s", "time against built-in"], measure_cases(*sizes)
    )
