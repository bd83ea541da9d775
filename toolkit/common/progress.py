"""Progress on long work."""

import sys
from threading import RLock

from tqdm import tqdm


class _ProgressBar(tqdm):
    _lock = RLock()  # tqdm's own is a semaphore, which a worker that is stopped would leak


def create_progress_bar(description: str, total: int | None, unit: str = "it") -> tqdm:
    """Return a transient bar that appears after a second, on a terminal or in a notebook."""
    disable = False if "ipykernel" in sys.modules else None
    return _ProgressBar(
        desc=description, total=total, unit=unit, delay=1, leave=False, disable=disable
    )
