"""A test of whether arms' mean rewards change along a log."""

import numpy as np

SIGNIFICANCE_LEVEL = 0.002  # for each of the three statistics
PERIOD_COUNT = 32
BLOCK_COUNT = 128
MAX_ARM_GROUPS = 64  # rarer arms share the last group
MIN_CLUSTERS = 30  # with fewer, sign flips have no power, so events are the units
FLIP_COUNT = 2_000
MIN_EVENTS = 2 * PERIOD_COUNT


def detect_drift(
    arm: np.ndarray, reward: np.ndarray, order: np.ndarray, cluster: np.ndarray | None
) -> bool:
    """Test for a slow change in all arms, a slow change in single arms, and a fast or cyclic one.

    Rewards less their arm's mean are summed by period. Each statistic is a weighted sum of squares
    of those sums' cosine transform. Its null distribution comes from flipping the signs of blocks
    of whole clusters, so that neither a user's own effect nor a heavy tail passes for drift.

    Args:
        arm, reward, cluster: (N,) values of the events.
        order: (N,) event indices from the earliest to the latest.
    """
    event_count = len(arm)
    if event_count < MIN_EVENTS:
        return False
    counts = np.bincount(arm)
    shifted = reward - reward[0]
    residual = shifted - (np.bincount(arm, shifted) / counts)[arm]
    if np.abs(residual).max() <= 1e-9 * np.abs(shifted).max():
        return False
    period = np.empty(event_count, np.int32)
    period[order] = np.arange(event_count) * PERIOD_COUNT // event_count
    group_count = min(len(counts), MAX_ARM_GROUPS)
    group = np.argsort(np.argsort(-counts)).clip(max=group_count - 1)
    cell = group[arm] * PERIOD_COUNT + period
    units = np.arange(event_count) if cluster is None or cluster.max() < MIN_CLUSTERS else cluster

    cell_count = group_count * PERIOD_COUNT
    sizes = np.bincount(cell, minlength=cell_count).reshape(group_count, PERIOD_COUNT)
    group_sizes = sizes.sum(axis=1, keepdims=True)
    keys = units.astype(np.int64) % BLOCK_COUNT * cell_count + cell
    sums = np.bincount(keys, residual, BLOCK_COUNT * cell_count).reshape(-1, *sizes.shape)
    sums -= sums.sum(axis=2, keepdims=True) * sizes / group_sizes  # arm means are estimated

    frequency = np.arange(1, PERIOD_COUNT)
    spectrum = sums @ np.cos(
        np.pi * np.outer(np.arange(PERIOD_COUNT) + 0.5, frequency) / PERIOD_COUNT
    )
    by_arm = spectrum / np.sqrt(group_sizes)
    statistics = spectrum.sum(axis=1) / frequency, by_arm / frequency, by_arm
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (FLIP_COUNT, BLOCK_COUNT))
    for terms in statistics:
        gram = terms.reshape(BLOCK_COUNT, -1) @ terms.reshape(BLOCK_COUNT, -1).T
        flipped = np.einsum("fb,fb->f", signs @ gram, signs)
        if np.mean(flipped >= gram.sum() * (1 - 1e-9)) < SIGNIFICANCE_LEVEL:
            return True
    return False
