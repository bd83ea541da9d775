"""What the benchmarks share: their options, a stopwatch and Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

PEERS = Path(__file__).parents[1] / "peers"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    for name, holds in (("ratings", "about 32 million ratings"), ("journey", "Complete Journey")):
        parser.add_argument(f"--{name}", type=lambda text: Path(text).absolute(), help=holds)
    return parser


def time_call[T](work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is measured."""
    print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
