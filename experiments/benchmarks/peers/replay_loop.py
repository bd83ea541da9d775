"""The minimal replay loop that every peer runs in. It needs only NumPy.

Usage of a peer: replay_PEER.py JOB.npz SECONDS POLICY...
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

SLATE_SIZE, BATCH_SIZE = 5, 10
MAX_EVENTS = 2_000_000


class Peer(NamedTuple):
    """`select_slates` takes a batch's contexts, and returns a slate for each or one for all.

    `select_among` takes an array of candidates, and returns one slate.
    """

    select_slates: Callable[[np.ndarray], Sequence[Sequence[int]]]
    update: Callable[[int, int, np.ndarray], object]
    select_among: Callable[[np.ndarray], Sequence[int]] | None = None


def select_top(scores: np.ndarray) -> list:
    return scores.argpartition(-SLATE_SIZE)[..., -SLATE_SIZE:].tolist()


def measure_rate(peer: Peer, job: dict, seconds: float) -> float:
    """Return events per second, over as much of the stream as fits in `seconds`."""
    arm, reward, set_index = (
        job[name][:MAX_EVENTS].astype(int).tolist() for name in ("arm", "reward", "set_index")
    )
    context = np.insert(job["context"][:MAX_EVENTS].astype(float), 0, 1, axis=1)
    sets = np.split(job["set_arms"], job["set_offsets"][1:-1])
    peer.select_slates(context[:BATCH_SIZE])  # some peers initialise on the first call
    start = time.perf_counter()
    for first in range(0, len(arm) - BATCH_SIZE, BATCH_SIZE):
        if indices := set_index[first : first + BATCH_SIZE]:
            by_set = {index: peer.select_among(sets[index]) for index in set(indices)}
            slates = [by_set[index] for index in indices]
        else:
            slates = peer.select_slates(context[first : first + BATCH_SIZE])
            slates = slates * (BATCH_SIZE // len(slates))
        for event, slate in enumerate(slates, first):
            if arm[event] in slate:
                peer.update(arm[event], reward[event], context[event])
        if time.perf_counter() - start > seconds:
            break
    return (first + BATCH_SIZE) / (time.perf_counter() - start)


def print_rates(create_peer: Callable[[str, int, int], Peer | None]) -> None:
    """Print the rate of each named policy that `create_peer(kind, arms, features)` supports."""
    path, seconds, *kinds = sys.argv[1:]
    job, rates = dict(np.load(path)), {}
    for kind in kinds:
        peer = create_peer(kind, int(job["arm_count"]), 1 + job["context"].shape[1])
        if peer and (peer.select_among or not len(job["set_index"])):
            rates[kind] = measure_rate(peer, job, float(seconds))
    print(json.dumps(rates))
