"""Each user's genre preferences, from ratings that are not replayed."""

import numpy as np

from toolkit.bandits.context import ContextFeature, check_context_size, compute_moments
from toolkit.bandits.logs.movielens.movies import encode_genres
from toolkit.bandits.logs.movielens.read import RatingData
from toolkit.common.errors import UserError

PRIOR_RATINGS = 5  # a rate is shrunk towards its prior as if by this many more ratings
CHUNK_SIZE = 2**21


def compute_user_features(
    data: RatingData,
    liked: np.ndarray,
    replayed: np.ndarray,
    cluster: np.ndarray,
    user_ids: np.ndarray,
) -> tuple[np.ndarray, list[ContextFeature]]:
    """Compute each user's share of likes, and its deviation within each genre.

    Args:
        liked, replayed: Masks over all the ratings. Only those not replayed are used.
        cluster: (N,) each event's index in `user_ids`.

    Returns:
        (N, 1 + genres) standardised float32 values, and those features.
    """
    if replayed.all():
        raise UserError(
            "Genre preferences come from ratings that are not replayed, and every movie is "
            "replayed. Raise `min_ratings`."
        )
    ratings = data.ratings
    genres = encode_genres(data.movies.reindex(np.flatnonzero(ratings.counts)))
    groups = np.column_stack([np.ones(len(genres), np.float32), genres])
    check_context_size(len(cluster), groups.shape[1], "Raise `min_ratings`.")

    all_ids = np.unique(ratings.run_user)
    other_users, other_ids = ratings.index_users(~replayed)
    users = np.searchsorted(all_ids, other_ids).astype(np.int32)[other_users]
    movies = (np.cumsum(ratings.counts > 0, dtype=np.int32) - 1)[ratings.movie[~replayed]]
    liked, rows = liked[~replayed], np.searchsorted(all_ids, user_ids)
    rating_counts = _count_by_group(users, movies, groups, len(all_ids))[rows]
    like_counts = _count_by_group(users[liked], movies[liked], groups, len(all_ids))[rows]

    denominators = rating_counts + PRIOR_RATINGS
    overall = (like_counts[:, :1] + PRIOR_RATINGS * liked.mean()) / denominators[:, :1]
    by_genre = (like_counts - rating_counts * overall) / denominators
    values = np.hstack([overall, by_genre[:, 1:]])
    means, scales = compute_moments(values, np.bincount(cluster))
    names = ["share of likes", *(f"preference for {genre}" for genre in genres.columns)]
    features = [
        ContextFeature(name, None, mean, scale)
        for name, mean, scale in zip(names, means, scales, strict=True)
    ]
    return ((values - means) / scales).astype(np.float32)[cluster], features


def _count_by_group(
    users: np.ndarray, movies: np.ndarray, groups: np.ndarray, user_count: int
) -> np.ndarray:
    """(users, groups): the number of each user's movies in each group."""
    from scipy.sparse import coo_array

    counts = np.zeros((user_count, groups.shape[1]))
    for start in range(0, len(users), CHUNK_SIZE):
        pairs = users[start : start + CHUNK_SIZE], movies[start : start + CHUNK_SIZE]
        ones = np.ones(len(pairs[0]), np.float32)
        counts += coo_array((ones, pairs), shape=(user_count, len(groups))) @ groups
    return counts
