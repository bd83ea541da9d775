"""A small simulated shop."""

import numpy as np
import pandas as pd
from scipy.special import expit

from toolkit.bayes.data.table import read_wide_table

SHOP_COLUMNS = {
    "visit": "came",
    "items": ["milk", "tea"],
    "features": ["age", "region"],
    "prices": "price_*",
}


def make_shop_table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(45, 12, rows).round(1),
            "region": np.resize(["north", "south", "north", "west"], rows),
            "price_milk": rng.uniform(1, 2, rows).round(2),
            "price_tea": rng.uniform(2, 5, rows).round(2),
        }
    )
    came = rng.random(rows) < expit(0.05 * (table["age"] - 45) + (table["region"] == "south"))
    milk = came & (rng.random(rows) < expit(3 - 2 * table["price_milk"]))
    tea = came & (rng.random(rows) < expit(0.04 * table["age"] - 0.6 * table["price_tea"]))
    return table.assign(came=came.astype(int), milk=milk.astype(int), tea=tea.astype(int))


def make_study(table, columns=SHOP_COLUMNS, **settings):
    return read_wide_table(table, **{"holdout": 0} | columns | settings)
