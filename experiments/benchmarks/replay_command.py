"""The whole replay command against `pandas.read_csv` on the same `--ratings`, with peak memory.

Compiled code is cached beforehand; every run starts with no prepared data, so it parses the file.
Commands and readings alternate, and each time is the median of three.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import create_parser, print_table
from harness.commands import create_workspace

ONE = ("data.min_ratings=1500", "replicates=1")
CASES = {
    "`epsilon_greedy`, one replicate, 1,500 ratings": (*ONE, "policy=epsilon_greedy"),
    "`thompson`, the same": (*ONE, "policy=thompson"),
    "`ucb1` under `classic`, the same": (*ONE, "policy=ucb1", "evaluator=classic"),
    "five policies with intervals, 20,000 ratings": ("data.min_ratings=20000",),
}

READ = """
import sys, timeit, pandas
print(timeit.timeit(lambda: pandas.read_csv(sys.argv[1]), number=1))
"""


def time_read_csv(directory: Path) -> float:
    """The call alone, in a new process, as the command runs in one."""
    return float(subprocess.check_output([sys.executable, "-c", READ, directory / "ratings.csv"]))


def measure_cases(directory: Path, quick: bool) -> Iterator[list[str]]:
    data = ["data=movielens", f"data.path={directory}"]
    with create_workspace() as workspace:
        workspace.run()
        for name, overrides in list(CASES.items())[: 1 if quick else None]:
            pairs = [(workspace.run(*data, *overrides), time_read_csv(directory)) for _ in range(3)]
            command_seconds, read_seconds = (
                median(c.seconds for c, _ in pairs),
                median(each for _, each in pairs),
            )
            peak = max(cost.gigabytes for cost, _ in pairs)
            yield [
                name,
                f"{command_seconds:.1f}",
                f"{read_seconds:.1f}",
                f"{command_seconds / read_seconds:.1f}x",
                f"{peak:.2f}",
            ]


if __name__ == "__main__":
    options = create_parser(__doc__).parse_args()
    header = ["command", "seconds", "`read_csv`", "ratio", "peak GB"]
    print_table(header, measure_cases(options.ratings, options.quick))
