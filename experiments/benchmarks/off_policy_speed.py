"""Seconds and memory for three targets with intervals, against obp, from the same predictions."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import create_parser, print_table
from harness.off_policy import ProductionEnvironment, run_obp, save_job
from threadpoolctl import threadpool_limits

from toolkit.bandits import evaluate_off_policy

ARM_COUNT = 50
PEER_NAMES = {"ips": "ipw", "snips": "snipw", "dm": "dm", "dr": "dr"}


def write_job(path: Path, event_count: int) -> Path:
    log = ProductionEnvironment(ARM_COUNT, 1.5, 1e-4).draw_log(event_count, 0)
    return save_job(path, log.frame, list(log.targets.values()), 0.9 * log.rates)


def time_evaluation(path: Path) -> tuple[float, float, pd.Series]:
    """Seconds on one thread, the process's peak gigabytes with the inputs, and the values."""
    warnings.simplefilter("ignore")
    with np.load(path) as job:
        frame = pd.DataFrame(
            {"arm": job["action"], "reward": job["reward"], "propensity": job["pscore"]}
        )
        targets = {name: job[name] for name in job if name.startswith("target")}
        predictions = job["predictions"]
    start = time.perf_counter()
    with threadpool_limits(1):
        result = evaluate_off_policy(frame, targets, reward_predictions=predictions, threads=1)
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return seconds, gigabytes, result.estimates["value"]


if __name__ == "__main__":
    event_count = 20_000 if create_parser(__doc__).parse_args().quick else 1_000_000
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        path = processes.submit(write_job, Path(directory, "job.npz"), event_count).result()
        seconds, gigabytes, values = processes.submit(time_evaluation, path).result()
        (peer,) = run_obp("speed", [path])
    gap = max(
        abs(values[target, name] - peer_values[peer_name])
        for target, peer_values in peer["values"].items()
        for name, peer_name in PEER_NAMES.items()
    )
    ratio = peer["seconds"] / seconds
    print_table(
        ["events", "seconds", "peak GB", "obp seconds", "speed-up", "largest difference in value"],
        [
            [
                f"{event_count:,}",
                f"{seconds:.2f}",
                f"{gigabytes:.2f}",
                f"{peer['seconds']:.1f}",
                f"{ratio:.1f}x",
                f"{gap:.1g}",
            ]
        ],
    )
