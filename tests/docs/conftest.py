"""Tiny simulated files, under the names that the docs' commands use."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.bandits.logs.releases import create_archive
from tests.bayes.shop import make_shop_table


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("docs") / "checkout", np.random.default_rng(0)
    shutil.copytree(
        Path(__file__).parents[2] / "docs" / "examples", directory / "docs" / "examples"
    )
    write_logs(directory, rng)
    write_ratings(directory / "ml-latest-small", rng)
    write_purchases(directory, directory.parent / "shared" / "data" / "complete-journey", rng)
    make_shop_table().to_csv(directory / "shop.csv", index=False)
    make_shop_table(5, seed=1).to_csv(directory / "new_rows.csv", index=False)
    return directory


def write_logs(directory, rng, rows=2000):
    log = pd.DataFrame(
        {
            "arm": rng.integers(4, size=rows),
            "reward": rng.integers(2, size=rows),
            "propensity": 0.25,
            "new_probability": 0.25,
            "timestamp": pd.date_range("2024-03-05", periods=rows, freq="min"),
            "age": rng.integers(18, 80, rows),
            "device": rng.choice(["phone", "tv"], rows),
        }
    )
    log[["choice_a", "choice_b"]] = rng.integers(4, size=(rows, 2))
    for target in "ab":
        log[[f"{target}_{arm}" for arm in range(4)]] = rng.dirichlet(np.ones(4), rows)
    log[["age", "device"]].head().to_csv(directory / "new_events.csv", index=False)
    for name in ("log.csv", "clicks.csv"):
        log.to_csv(directory / name, index=False)
    (directory / "policy.csv").write_text("arm,probability\n0,0.5\n1,0.5\n")
    names = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}
    for logger in ("random", "bts"):
        campaign = directory / "open-bandit" / logger / "all"
        campaign.mkdir(parents=True)
        log.rename(columns=names | {"device": "user_feature_0"}).to_csv(campaign / "all.csv")
        items = pd.DataFrame({"item_id": range(4), "item_feature_0": list("aabb")})
        items.to_csv(campaign / "item_context.csv")


def write_ratings(directory, rng):
    directory.mkdir()
    user, movie = np.nonzero(rng.random((200, 12)) < 0.8)
    ratings = {"userId": user + 1, "movieId": movie + 1, "rating": rng.integers(1, 6, len(user))}
    pd.DataFrame(ratings | {"timestamp": 0}).to_csv(directory / "ratings.csv", index=False)
    movies = {"movieId": range(1, 13), "title": "Film", "genres": "Drama"}
    pd.DataFrame(movies).to_csv(directory / "movies.csv", index=False)
    create_archive(directory)


def write_purchases(directory, journey, rng, rows=900):
    journey.mkdir(parents=True)
    days = pd.to_timedelta(rng.integers(182, size=rows), "D")
    lines = pd.DataFrame(
        {
            "card": rng.integers(30, size=rows),
            "date": pd.Timestamp("2024-01-01") + days,
            "sku": rng.integers(2, size=rows),
            "quantity": 1,
            "sales_value": rng.uniform(1, 3, rows),
        }
    )
    lines.to_csv(directory / "lines.csv", index=False)
    names = {"card": "household_id", "date": "transaction_timestamp", "sku": "product_id"}
    lines.rename(columns=names).to_parquet(journey / "transactions.parquet")
    products = {"product_id": [0, 1], "product_category": ["FLUID MILK PRODUCTS", "TEA"]}
    pd.DataFrame(products).to_parquet(journey / "products.parquet")
    households = {"household_id": range(30), "household_comp": ["one", "two"] * 15}
    pd.DataFrame(households).to_parquet(journey / "demographics.parquet")
