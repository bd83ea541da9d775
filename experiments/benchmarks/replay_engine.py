"""Events per second of the replay engine, against a NumPy loop, obp, mabwiser and river.

One thread, slate 5, batch 10, on simulated logs. The engine runs whole replicates. A peer runs the
start of the same stream. Building the stream is not timed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from harness import create_parser, print_table
from harness.replay import create_stream, measure_engine_rate, measure_peer_rates

from toolkit.bandits.candidates import CandidateSets
from toolkit.bandits.log import Log, Order
from toolkit.bandits.policies import BUILT_IN
from toolkit.bandits.simulation import create_contextual_environment, create_movie_environment

SCORE_BASED = ("random", "epsilon_greedy", "ucb1", "bayes_ucb", "thompson", "softmax")
CONTEXT_FREE = (*SCORE_BASED, "exp3")
CONTEXTUAL = ("lin_ucb", "lin_thompson")
PEERS = ("numpy", "obp", "mabwiser", "river")
CONTEXTUAL_EVENTS = {100: 200_000, 3_500: 4_000_000}  # 10,000 and 5,700 matches
FEATURE_COUNT = 20


def measure_case(
    log: Log, evaluator: str, kinds: Sequence[str], seconds: float, label: str = ""
) -> Iterator[list[str]]:
    stream = create_stream(log, evaluator)
    peers = [measure_peer_rates(peer, kinds, log, stream, seconds) for peer in PEERS]
    for kind in kinds:
        rate = measure_engine_rate(BUILT_IN[kind](), log, stream, seconds)
        ratios = [rate / peer[kind] if kind in peer else None for peer in peers]
        min_ratio = min(filter(None, ratios))
        cells = [f"{ratio:,.0f}" if ratio else "" for ratio in ratios]
        cells[ratios.index(min_ratio)] = f"**{min_ratio:,.0f}**"
        yield [f"`{kind}`", f"`{evaluator}`{label}", f"{rate / 1e6:,.3g}", *cells]


def draw_candidate_log(
    log: Log, sets: np.ndarray, set_index: np.ndarray, order: Order, rng: np.random.Generator
) -> Log:
    """Show a uniformly chosen arm of each event's set, a row of the (S, C) array `sets`."""
    count, size = len(set_index), sets.shape[1]
    arm = sets[set_index, rng.integers(size, size=count)].astype(np.int32)
    offsets, arms = size * np.arange(len(sets) + 1), np.sort(sets).ravel().astype(np.int32)
    return replace(
        log,
        arm=arm,
        reward=1.0 * (rng.random(count) < log.true_rates[0, arm]),
        propensity=np.full(count, 1 / size),
        order=order,
        candidates=CandidateSets(set_index.astype(np.int32), offsets, arms),
    )


def draw_contextual_log(arm_count: int, event_count: int, rng: np.random.Generator) -> Log:
    """Draw only the shown arm's rate, because all rates would not fit in memory."""
    environment = create_contextual_environment(arm_count, FEATURE_COUNT, rng)
    log = replace(environment, slopes=None).draw_log(event_count, rng)
    context = rng.standard_normal((len(log.arm), FEATURE_COUNT), np.float32)
    effects = np.einsum("nd,nd->n", context, environment.slopes.T.astype(np.float32)[log.arm])
    rates = 1 / (1 + np.exp(-environment.logits[0, log.arm] - effects))
    return replace(log, context=context, reward=1.0 * (rng.random(len(rates)) < rates))


def measure_cases(arm_count: int, quick: bool) -> Iterator[list[str]]:
    rarest, seconds = (50, 0.05) if quick else (1_500, 1.0)
    rng = np.random.default_rng(0)
    environment = create_movie_environment(arm_count, 50, rng)
    log = environment.draw_log(round(rarest / environment.propensities.min()), rng)
    for evaluator in ("replay", "classic"):
        yield from measure_case(log, evaluator, CONTEXT_FREE, seconds)

    events, half = np.arange(rarest * arm_count), arm_count // 2
    windows = np.arange(half + 1)[:, None] + np.arange(half)
    rotating = draw_candidate_log(log, windows, events * len(windows) // len(events), "time", rng)
    yield from measure_case(rotating, "replay", SCORE_BASED, seconds, ", rotating catalogue")
    samples = np.array([rng.choice(arm_count, 20, replace=False) for _ in range(10 * rarest)])
    set_index = rng.integers(len(samples), size=len(events))
    sampled = draw_candidate_log(log, samples, set_index, "shuffle", rng)
    yield from measure_case(sampled, "replay", SCORE_BASED, seconds, ", 20 candidates per event")

    log = draw_contextual_log(arm_count, 5_000 if quick else CONTEXTUAL_EVENTS[arm_count], rng)
    yield from measure_case(log, "replay", CONTEXTUAL, seconds)


if __name__ == "__main__":
    quick = create_parser(__doc__).parse_args().quick
    for arm_count in (100,) if quick else (3_500, 100):
        header = [f"{arm_count:,} arms", "stream", "million events/s", *(f"x {p}" for p in PEERS)]
        print_table(header, measure_cases(arm_count, quick))
