"""Parse a file of ratings into narrow arrays, once."""

from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from toolkit.bandits.logs.movielens.archive import (
    MAX_ID,
    Member,
    get_member_fingerprint,
    get_member_size,
    parse_ids,
    read_member,
)
from toolkit.common.cache import Arrays, load_cached_arrays
from toolkit.common.cores import resolve_thread_count
from toolkit.common.errors import UserError
from toolkit.common.io.parsing import parse_numbers, parse_times, raise_on_invalid_rows
from toolkit.common.progress import create_progress_bar

TYPES = {"userId": "int32", "movieId": "int32", "rating": "float32", "timestamp": "int64"}
HEADER = ",".join(TYPES).encode()
# The delimiter and fields of each layout. A field between the two colons of `::` is empty.
LAYOUTS = {
    "ratings.csv": (",", list(TYPES)),
    "ratings.dat": (":", ["userId", "", "movieId", "", "rating", "", "timestamp"]),
    "u.data": ("\t", list(TYPES)),
}
BLOCK_BYTES = 2**22
MAX_THREADS = 8
MAX_RESAVED_BYTES = 200_000_000  # far more than a spreadsheet holds


@dataclass(frozen=True)
class Ratings:
    """N ratings. A user's are adjacent in the files, so users are run-length encoded.

    Attributes:
        run_user, run_length: The user of each run of rows, and its number of rows.
        movie: (N,) int32 movie ids.
        half_stars: (N,) uint8, twice the rating.
        counts: The number of ratings, indexed by movie id.
        time: (N,) int64, if it was requested.
    """

    run_user: np.ndarray
    run_length: np.ndarray
    movie: np.ndarray
    half_stars: np.ndarray
    counts: np.ndarray
    time: np.ndarray | None = None

    def index_users(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A dense int32 user index for each rating in an (N,) mask, and the id of each index."""
        starts = np.cumsum(self.run_length) - self.run_length
        counts = np.add.reduceat(mask, starts, dtype=np.int32)
        run_index, ids = pd.factorize(self.run_user[counts > 0], sort=True)
        return np.repeat(run_index.astype(np.int32), counts[counts > 0]), ids


def read_ratings(file: Member, with_times: bool) -> Ratings:
    """The ratings in a file of any layout, from the cache if it has been read before."""
    columns = list(TYPES)[: 4 if with_times else 3]
    return Ratings(
        **load_cached_arrays(
            (*get_member_fingerprint(file), *columns), lambda: _parse_file(file, columns)
        )
    )


def parse_rating_table(table: pd.DataFrame) -> Arrays:
    """The fields of `Ratings` from a table, naming the row of any invalid cell."""
    stars = parse_numbers(table["rating"])
    raise_on_invalid_rows(
        table["rating"], ~_is_valid_rating(stars), "a rating is 0.5 to 5, in half stars."
    )
    time = (
        parse_times(table["timestamp"]).astype("int64").to_numpy() if "timestamp" in table else None
    )
    return _concatenate_parts(
        [_encode_ratings(parse_ids(table["userId"]), parse_ids(table["movieId"]), stars, time)]
    )


def _parse_file(file: Member, columns: list[str]) -> Arrays:
    """Published files are streamed. An edited or re-saved one goes through `read_table`."""
    try:
        return _concatenate_parts(_parse_stream(file, columns))
    except pa.ArrowInvalid as error:
        if file.name != "ratings.csv" or get_member_size(file) > MAX_RESAVED_BYTES:
            cause = str(error).splitlines()[0][:150]
            raise UserError(
                f"{file} is truncated or not as published ({cause}). Download it again."
            ) from error
    return parse_rating_table(read_member(file, columns))


def _parse_stream(file: Member, columns: list[str]) -> list[Arrays]:
    threads = min(resolve_thread_count(), MAX_THREADS)
    parts: list[Future[Arrays]] = []
    with ThreadPoolExecutor(threads) as pool, closing(_iterate_blocks(file)) as blocks:
        for block in blocks:
            parts.append(pool.submit(_parse_block, block, file.name, columns))
            if len(parts) > 2 * threads:
                parts[-2 * threads].result()  # read no further ahead than this
    return [part.result() for part in parts]


def _iterate_blocks(file: Member) -> Generator[bytes]:
    """Whole lines, a few megabytes at a time."""
    with (
        file.open("rb") as stream,
        create_progress_bar("Reading ratings", get_member_size(file), "B") as bar,
    ):
        bar.unit_scale = True
        if file.name == "ratings.csv" and stream.readline(BLOCK_BYTES).strip() != HEADER:
            raise pa.ArrowInvalid(f"its header is not {HEADER.decode()}")
        while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
            bar.update(len(block))
            yield block


def _parse_block(block: bytes, layout: str, columns: list[str]) -> Arrays:
    delimiter, fields = LAYOUTS[layout]
    table = csv.read_csv(
        pa.py_buffer(block),
        csv.ReadOptions(column_names=fields, use_threads=False, block_size=2 * BLOCK_BYTES),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(column_types=TYPES, include_columns=columns, null_values=[]),
    )
    user, movie, stars, *time = (column.to_numpy() for column in table.columns)
    if not _is_valid_rating(stars).all():
        raise pa.ArrowInvalid("a rating is not 0.5 to 5, in half stars")
    if any(ids.min(initial=0) < 0 or ids.max(initial=0) > MAX_ID for ids in (user, movie)):
        raise pa.ArrowInvalid(f"an id is not between 0 and {MAX_ID:,}")
    return _encode_ratings(user, movie, stars, *time)


def _is_valid_rating(stars: np.ndarray) -> np.ndarray:
    return (stars >= 0.5) & (stars <= 5) & (2 * stars == np.rint(2 * stars))


def _encode_ratings(
    user: np.ndarray, movie: np.ndarray, stars: np.ndarray, time: np.ndarray | None = None
) -> Arrays:
    starts = np.flatnonzero(np.diff(user, prepend=np.int32(-1)))
    return {
        "run_user": user[starts],
        "run_length": np.diff(starts, append=len(user)).astype(np.int32),
        "movie": movie,
        "half_stars": (2 * stars).astype(np.uint8),
    } | ({} if time is None else {"time": time})


def _concatenate_parts(parts: list[Arrays]) -> Arrays:
    if not any(len(part["movie"]) for part in parts):
        raise UserError("The file of ratings is empty. Check `path`, or download it again.")
    joined = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    pa.default_memory_pool().release_unused()
    counts = np.zeros(joined["movie"].max() + 1, np.int64)
    np.add.at(counts, joined["movie"], 1)  # bincount would first copy the ids as int64
    return joined | {"counts": counts}
