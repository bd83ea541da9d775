"""Titles and genres, in each layout."""

import numpy as np
import pandas as pd

from toolkit.bandits.logs.movielens.archive import (
    Member,
    get_member_fingerprint,
    parse_ids,
    read_member,
)
from toolkit.common.errors import UserError
from toolkit.common.io.parsing import raise_on_invalid_rows

COLUMNS = ["movieId", "title", "genres"]
NO_GENRE = {"", "(no genres listed)", "unknown"}
MAX_GENRES = 100
# The flags of u.item, in the order of u.genre.
GENRE_FLAGS = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)


def read_movies(file: Member) -> pd.DataFrame:
    """`title` and `genres` (joined by bars), indexed by movie id."""
    get_member_fingerprint(file)
    if file.name == "movies.csv":
        table = read_member(file, COLUMNS)
    else:
        parse = _parse_dat if file.name == "movies.dat" else _parse_item
        lines = _decode_text(file.read_bytes()).split("\n")
        try:
            rows = [parse(line) for line in lines if line.strip()]
        except ValueError as error:
            raise UserError(
                f"{file} is truncated or not as published. Download it again."
            ) from error
        table = pd.DataFrame(rows, columns=COLUMNS, index=range(1, len(rows) + 1), dtype=str)
    return index_by_id(table)


def index_by_id(table: pd.DataFrame) -> pd.DataFrame:
    """`title` and `genres` of a table with a `movieId` column, indexed by that id."""
    table = table.drop_duplicates() if table["movieId"].duplicated().any() else table
    ids = pd.Index(parse_ids(table["movieId"]))
    raise_on_invalid_rows(table["movieId"], ids.duplicated(), "each movie may be listed only once.")
    return table[["title", "genres"]].set_axis(ids)


def encode_genres(movies: pd.DataFrame) -> pd.DataFrame:
    """A float32 indicator column for each genre of these movies, in alphabetical order."""
    codes, genre_lists = pd.factorize(movies["genres"].fillna(""))
    listed = [{genre.strip() for genre in names.split("|")} - NO_GENRE for names in genre_lists]
    genres = sorted(set().union(*listed))
    if len(genres) > MAX_GENRES:
        raise UserError(
            f"The movies have {len(genres):,} genres and the limit is {MAX_GENRES}. "
            "Check that column genres lists names separated by |."
        )
    flags = np.array([[genre in names for genre in genres] for names in listed], np.float32)
    return pd.DataFrame(flags[codes], columns=genres)


def _decode_text(content: bytes) -> str:
    """ml-10m is UTF-8. ml-1m, in the same layout, and ml-100k are Latin-1 and invalid as UTF-8."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("latin-1")


def _parse_dat(line: str) -> tuple[str, str, str]:
    movie, title, genres = line.split("::")
    return movie, title, genres


def _parse_item(line: str) -> tuple[str, str, str]:
    movie, title, _, _, _, *flags = line.strip().split("|")
    genres = [genre for genre, flag in zip(GENRE_FLAGS, flags, strict=True) if flag == "1"]
    return movie, title, "|".join(genres)
