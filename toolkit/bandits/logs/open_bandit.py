"""ZOZO's Open Bandit Dataset, in its published directory layout."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from toolkit.bandits.context import encode_context
from toolkit.bandits.log import Log
from toolkit.bandits.logs.frame import from_frame
from toolkit.bandits.logs.settings import OrderSetting
from toolkit.common.config import ConfigModel, UserPath, validate_arguments
from toolkit.common.diagnostics import Diagnostic
from toolkit.common.errors import UserError
from toolkit.common.io.columns import normalize_name
from toolkit.common.io.parsing import parse_labels, raise_on_invalid_rows
from toolkit.common.io.tables import read_column_names, read_table

LoggerName = Literal["random", "bts"]
Campaign = Literal["all", "men", "women"]

CREDIT = Diagnostic(
    "data_credit",
    "note",
    "Data: ZOZO's Open Bandit Dataset (Saito, Aihara, Matsutani and Narita, 2020).",
)


class OpenBanditSettings(ConfigModel):
    """The keywords of `load_open_bandit`, which documents them."""

    path: UserPath
    logger: LoggerName
    campaign: Campaign
    order: OrderSetting
    min_events: PositiveInt
    position: Literal["position"] | None = "position"


def load_open_bandit(
    path: str | PathLike[str],
    logger: LoggerName = "random",
    campaign: Campaign = "all",
    *,
    order: OrderSetting = "shuffle",
    min_events: int = 1,
    position: Literal["position"] | None = "position",
    with_context: bool = True,
) -> Log:
    """Read one campaign of the Open Bandit Dataset: an item is an arm, and a click its reward.

    Args:
        path: The directory that holds `random/` and `bts/`, a directory inside it, or the table.
        logger: `random`, or `bts` for the Thompson sampling log.
        campaign: `all`, `men` or `women`.
        order, min_events: As for `from_frame`.
        position: None pools the display positions.
        with_context: Whether to encode the user features as context and the items' as arm features.

    Returns:
        The log, with its propensities.
    """
    settings = validate_arguments(
        OpenBanditSettings,
        path=path,
        logger=logger,
        campaign=campaign,
        order=order,
        min_events=min_events,
        position=position,
    )
    events = _find_event_table(settings)
    log = from_frame(
        events,
        arm="item_id",
        reward="click",
        propensity="propensity_score",
        context=_find_columns(events, "user_feature") if with_context else [],
        order=order,
        min_events=min_events,
        user=None,
        candidates=None,
        position=position if _find_columns(events, "position") else None,
        name=f"Open Bandit ({'/'.join(events.parts[-3:-1])})",
    )
    items = events.with_name("item_context.csv")
    has_features = with_context and items.exists()
    return replace(
        log,
        arms=log.arms.assign(title="Item " + log.arms["id"]),
        arm_features=_read_item_features(items, log.arms) if has_features else None,
        arm_noun="item",
        diagnostics=[*log.diagnostics, CREDIT],
    )


def _find_event_table(settings: OpenBanditSettings) -> Path:
    parts = (settings.logger, settings.campaign, f"{settings.campaign}.csv")
    for start in range(len(parts) + 1):
        if (candidate := settings.path.joinpath(*parts[start:])).is_file():
            return candidate
    raise UserError(
        f"{settings.path.joinpath(*parts)} does not exist. Set `path` to the directory that holds "
        "random/ and bts/, and check `logger` and `campaign`."
    )


def _find_columns(path: Path, prefix: str) -> list[str]:
    names = read_column_names(path)
    return [name for name in names if normalize_name(name).startswith(normalize_name(prefix))]


def _read_item_features(path: Path, arms: pd.DataFrame) -> np.ndarray:
    features = _find_columns(path, "item_feature")
    table = read_table(path, ["item_id", *features])
    ids = pd.Index(parse_labels(table["item_id"]), dtype=str)
    raise_on_invalid_rows(table["item_id"], ids.duplicated(), "each item may be listed only once.")
    rows = ids.get_indexer(arms["id"])
    if (rows < 0).any():
        raise UserError(f"{path} has no row for item {arms['id'][rows < 0].iloc[0]}. Add it.")
    return encode_context(table[features].iloc[rows])[0]
