"""One tiny simulated data set, written in each MovieLens layout."""

import shutil
from pathlib import Path

from toolkit.bandits.logs.movielens.movies import GENRE_FLAGS

# Ids with gaps, out of order. Movie 7 is rated once.
MOVIES = [
    (40, "Café, The (1999)", ["Comedy", "Drama"]),
    (3, "Alien: Two (1986)", ["Horror"]),
    (99, "Never Rated (2001)", ["War"]),
    (7, "Rare (1950)", ["Drama"]),
    (12, "Plain (2010)", []),
]
RATINGS = [  # user, movie, stars, time
    (1, 40, 5, 1_000_000_600),
    (1, 3, 4, 1_000_000_100),
    (1, 7, 5, 1_000_000_700),
    (2, 12, 2, 1_000_000_500),
    (2, 40, 5, 1_000_000_200),
    (5, 3, 1, 1_000_000_400),
    (5, 40, 3, 1_000_000_300),
    (2, 3, 5, 1_000_000_800),
    (5, 12, 4, 1_000_000_000),
]
LAYOUTS = ("csv", "dat", "10m", "100k")


def write_release(directory, layout="csv", ratings=RATINGS):
    directory.mkdir(parents=True)

    def write_rows(name, separator, rows):
        text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        (directory / name).write_bytes(
            text.encode("utf-8" if layout in ("csv", "10m") else "latin-1")
        )

    if layout == "csv":
        movies = [(i, f'"{t}"', "|".join(g) or "(no genres listed)") for i, t, g in MOVIES]
        write_rows("movies.csv", ",", [("movieId", "title", "genres"), *movies])
        write_rows("ratings.csv", ",", [("userId", "movieId", "rating", "timestamp"), *ratings])
    elif layout in ("dat", "10m"):
        write_rows("movies.dat", "::", [(i, t, "|".join(g)) for i, t, g in MOVIES])
        write_rows("ratings.dat", "::", ratings)
    else:
        items = [
            (
                i,
                t,
                "01-Jan-1995",
                "",
                "url",
                *(int(flag in (g or ["unknown"])) for flag in GENRE_FLAGS),
            )
            for i, t, g in MOVIES
        ]
        write_rows("u.item", "|", items)
        write_rows("u.data", "\t", ratings)
    return directory


def create_archive(directory):
    return Path(shutil.make_archive(directory, "zip", directory.parent, directory.name))
