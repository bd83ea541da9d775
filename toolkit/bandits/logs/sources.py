"""The options of the `data` group that give a log, real or simulated."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from toolkit.bandits.log import Log
from toolkit.bandits.logs.frame import read_log
from toolkit.bandits.logs.movielens.events import (
    MovieLensSettings,
    RatingSettings,
    convert_ratings,
    load_movielens,
)
from toolkit.bandits.logs.movielens.read import read_sample
from toolkit.bandits.logs.open_bandit import OpenBanditSettings, load_open_bandit
from toolkit.bandits.logs.settings import LogSettings
from toolkit.bandits.simulation import (
    SimulatedEnvironment,
    create_contextual_environment,
    create_drifting_environment,
    create_movie_environment,
)
from toolkit.common.cache import reuse_last_result
from toolkit.common.config import ConfigModel, UserPath


class LogSource(ConfigModel):
    """An option of the `data` group."""

    default_slate_size: PositiveInt

    def load(self, with_context: bool = False) -> Log:
        """The log. Without `with_context`, a reader may skip the context."""
        raise NotImplementedError

    def prepare_off_policy(self, with_context: bool) -> tuple[Log | Path, dict[str, Any]]:
        """The first argument and the keywords for `evaluate_off_policy` or `learn_policy`."""
        return load_log(self, with_context), {}

    def get_keywords(self, *excluded: str) -> dict[str, Any]:
        """The settings, as the keywords of the Python function that reads this source."""
        return self.model_dump(exclude={"kind", "default_slate_size", *excluded})


@reuse_last_result
def load_log(source: LogSource, with_context: bool) -> Log:
    """The log of `source`, which consecutive jobs of a sweep share."""
    return source.load(with_context)


class MovieLensSource(LogSource, MovieLensSettings):
    kind: Literal["movielens"]

    def load(self, with_context: bool = False) -> Log:
        return load_movielens(**self.get_keywords(), with_context=with_context)


class MovieLensSampleSource(LogSource, RatingSettings):
    kind: Literal["movielens_sample"]

    def load(self, with_context: bool = False) -> Log:
        return convert_ratings(read_sample(), self, with_context)


class TableLogSource(LogSource, LogSettings):
    kind: Literal["log"]
    path: UserPath

    def load(self, with_context: bool = False) -> Log:
        return read_log(self.path, self, with_context=with_context)

    def prepare_off_policy(self, with_context: bool) -> tuple[Log | Path, dict[str, Any]]:
        return self.path, self.get_keywords("path")


class OpenBanditSource(LogSource, OpenBanditSettings):
    kind: Literal["open_bandit"]

    def load(self, with_context: bool = False) -> Log:
        return load_open_bandit(**self.get_keywords(), with_context=with_context)

    def prepare_off_policy(self, with_context: bool) -> tuple[Log | Path, dict[str, Any]]:
        complete = self.model_copy(update={"min_events": 1})
        return load_log(complete, True), {"min_events": self.min_events}


class SimulatedSource(LogSource):
    arms: int = Field(ge=2, le=100_000)
    events: int = Field(ge=1, le=100_000_000)
    seed: NonNegativeInt

    def create_environment(self, rng: np.random.Generator) -> SimulatedEnvironment:
        raise NotImplementedError

    def load(self, with_context: bool = False) -> Log:
        rng = np.random.default_rng(self.seed)
        return self.create_environment(rng).draw_log(self.events, rng)


class SimulatedMovieSource(SimulatedSource):
    kind: Literal["simulated"]
    skew: float = Field(ge=1, le=1e6)

    def create_environment(self, rng: np.random.Generator) -> SimulatedEnvironment:
        return create_movie_environment(self.arms, self.skew, rng)


class SimulatedContextualSource(SimulatedSource):
    kind: Literal["simulated_contextual"]
    features: int = Field(ge=1, le=200)

    def create_environment(self, rng: np.random.Generator) -> SimulatedEnvironment:
        return create_contextual_environment(self.arms, self.features, rng)


class SimulatedDriftingSource(SimulatedSource):
    kind: Literal["simulated_drifting"]
    phases: int = Field(ge=2, le=1_000)

    def create_environment(self, rng: np.random.Generator) -> SimulatedEnvironment:
        return create_drifting_environment(
            self.arms, self.phases, -(-self.events // self.phases), rng
        )


LogOption = Annotated[
    SimulatedMovieSource
    | SimulatedContextualSource
    | SimulatedDriftingSource
    | MovieLensSource
    | MovieLensSampleSource
    | TableLogSource
    | OpenBanditSource,
    Field(discriminator="kind"),
]
