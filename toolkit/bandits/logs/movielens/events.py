"""Ratings as a log: a movie is an arm, and a like is its reward."""

from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from toolkit.bandits.context import ContextFeature
from toolkit.bandits.log import Log
from toolkit.bandits.logs.clusters import describe_clusters
from toolkit.bandits.logs.movielens.download import Release, download_release
from toolkit.bandits.logs.movielens.movies import encode_genres
from toolkit.bandits.logs.movielens.read import RatingData, read_movielens
from toolkit.bandits.logs.movielens.user_features import compute_user_features
from toolkit.bandits.logs.settings import OrderSetting
from toolkit.common.config import ConfigModel, UserPath, validate_arguments
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError

UserSetting = Literal["auto", "userId"] | None

AUTO_MOVIE_COUNT = 100
NOTES = {
    "shares_as_propensities": (
        "MovieLens has no propensities, so each movie's share of the ratings replaces one. "
        "Results estimate P(liked | rated): nothing corrects for who chose to rate a movie."
    ),
    "order_shuffled": (
        "Replay shuffles the ratings: their timestamps tell when users rated, not when they were "
        "shown a movie."
    ),
    "descriptive_context": (
        "Each user's genre preferences come only from ratings of movies that are not replayed, "
        "later ratings included. Users chose what to rate, so contextual results are descriptive."
    ),
    "data_credit": (
        "Data: MovieLens, by GroupLens (Harper and Konstan, 2015), who do not endorse this "
        "analysis. Ask GroupLens before commercial use."
    ),
}


class RatingSettings(ConfigModel):
    """How ratings become events. `load_movielens` documents these."""

    min_ratings: PositiveInt | Literal["auto"]
    threshold: float = Field(gt=0, le=5)
    order: OrderSetting
    user: UserSetting = "auto"


class MovieLensSettings(RatingSettings):
    """The keywords of `load_movielens`."""

    release: Release
    path: UserPath | None


def load_movielens(
    path: str | PathLike[str] | None = None,
    release: Release = "ml-latest-small",
    *,
    min_ratings: int | Literal["auto"] = "auto",
    threshold: float = 4.5,
    order: OrderSetting = "shuffle",
    user: UserSetting = "auto",
    with_context: bool = False,
) -> Log:
    """Read a MovieLens release as a log: a movie is an arm, and a like is its reward.

    Args:
        path: A zip or directory to read instead of downloading `release`.
        release: `ml-latest-small`, `ml-100k`, `ml-1m`, `ml-10m`, `ml-20m`, `ml-25m` or `ml-32m`.
        min_ratings: Movies with fewer ratings are dropped. `auto` keeps the 100 most rated.
        threshold: A rating of this or more is a like.
        order: `shuffle`, `file` or `time`. `auto` is `shuffle`.
        user: None treats ratings as independent, instead of clustering them by user.
        with_context: Whether to compute users' genre preferences, which contextual policies need.

    Returns:
        The log, in which shares replace propensities and genres are the arm features.
    """
    settings = validate_arguments(
        MovieLensSettings,
        path=path,
        release=release,
        min_ratings=min_ratings,
        threshold=threshold,
        order=order,
        user=user,
    )
    data = read_movielens(settings.path or download_release(release), with_times=order == "time")
    return convert_ratings(data, settings, with_context)


def convert_ratings(data: RatingData, settings: RatingSettings, with_context: bool) -> Log:
    """The log of the ratings of the movies that `settings` keep."""
    ratings = data.ratings
    is_kept = _select_movies(ratings.counts, settings.min_ratings)
    replayed = is_kept[ratings.movie]
    liked = ratings.half_stars >= np.uint8(np.ceil(2 * settings.threshold))
    (cluster, user_ids), arm = ratings.index_users(replayed), ratings.movie[replayed]
    reward = liked[replayed]
    _replace_ids_by_indices(arm, is_kept)
    if settings.order == "time":
        assert ratings.time is not None, "read the ratings with their times"
        by_time = np.argsort(ratings.time[replayed], kind="stable")
        cluster, arm, reward = cluster[by_time], arm[by_time], reward[by_time]
    context, features = None, list[ContextFeature]()
    if with_context:
        context, features = compute_user_features(data, liked, replayed, cluster, user_ids)

    movies = data.movies.reindex(np.flatnonzero(is_kept))
    ids = movies.index.to_series().astype(str)
    titles = movies["title"].replace("", None).fillna("Movie " + ids)
    order = "shuffle" if settings.order == "auto" else settings.order
    is_clustered = settings.user is not None and len(user_ids) > 1

    notes = {
        "movies_selected": (
            f"Kept the {is_kept.sum():,} most rated of {np.count_nonzero(ratings.counts):,} "
            f"movies, with {len(arm):,} of {len(liked):,} ratings. A like is "
            f"{settings.threshold:g} stars or more."
        )
    }
    if unlisted := (~movies.index.isin(data.movies.index)).sum():
        notes["movies_unlisted"] = (
            f"The movie file lacks {unlisted:,} of them: they have no genres."
        )
    omitted = {"order_shuffled": order != "shuffle", "descriptive_context": not with_context}
    notes |= {code: text for code, text in NOTES.items() if not omitted.get(code)}
    diagnostics = [Diagnostic(code, "note", text) for code, text in notes.items()]
    if is_clustered:
        diagnostics.insert(1, describe_clusters(len(user_ids), "userId"))
    # The codes of a large categorical are `cluster` itself, so the ids cost no copy.
    users = pd.Categorical.from_codes(cluster, user_ids, validate=False)
    return Log(
        arm=arm,
        reward=reward.astype(np.float64),
        arms=pd.DataFrame({"id": ids, "title": titles}).reset_index(drop=True),
        context_free=True,
        order=order,
        context=context,
        context_features=features,
        arm_features=encode_genres(movies).to_numpy(np.float32),
        cluster=cluster if is_clustered else None,
        declared_reward_range=(0.0, 1.0),
        columns=pd.DataFrame({"userId": users}, copy=False),
        name=data.name,
        arm_noun="movie",
        min_events_setting="min_ratings",
        diagnostics=diagnostics,
    )


def _replace_ids_by_indices(movie: np.ndarray, is_kept: np.ndarray) -> None:
    """Replace movie ids by their indices among the kept movies, without a copy."""
    indices = np.cumsum(is_kept, dtype=np.int32) - 1
    for chunk in np.array_split(movie, 1 + len(movie) // 2**17):
        chunk[:] = indices.take(chunk)


def _select_movies(counts: np.ndarray, min_ratings: int | Literal["auto"]) -> np.ndarray:
    """A mask over movie ids. Under `auto`, a tie for the last rank goes to the lower id."""
    if min_ratings == "auto":
        is_kept = np.zeros(len(counts), bool)
        is_kept[np.argsort(-counts, kind="stable")[:AUTO_MOVIE_COUNT]] = True
        return is_kept & (counts > 0)
    if counts.max() < min_ratings:
        raise UserError(
            f"No movie has {min_ratings:,} ratings; the maximum is {counts.max():,}. "
            "Lower `min_ratings`, or set `min_ratings=auto`."
        )
    return counts >= min_ratings
