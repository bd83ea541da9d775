"""The options of the `data` config group that hold choices. Each calls one public reader."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolkit.bayes.data.options import (
    Holdout,
    SimulationOptions,
    TableOptions,
    TransactionsOptions,
)
from toolkit.bayes.data.simulated import load_reference, simulate_study
from toolkit.bayes.data.study import Study
from toolkit.bayes.data.table import read_wide_table
from toolkit.bayes.data.transactions import read_transactions
from toolkit.common.config import ConfigModel, UserPath


class ReferenceSettings(ConfigModel):
    kind: Literal["reference"]
    holdout: Holdout = 0

    def load_study(self, seed: int) -> Study:
        """Call `load_reference`."""
        return load_reference(holdout=self.holdout, seed=seed)


class SimulatedChoiceSettings(SimulationOptions):
    kind: Literal["simulated_choice"]

    def load_study(self, seed: int) -> Study:
        """Call `simulate_study`."""
        return simulate_study(**self.model_dump(exclude={"kind"}), seed=seed)


class TableSettings(TableOptions):
    kind: Literal["table"]
    path: UserPath

    def load_study(self, seed: int) -> Study:
        """Call `read_wide_table`."""
        return read_wide_table(self.path, **self.model_dump(exclude={"kind", "path"}), seed=seed)


class TransactionsSettings(TransactionsOptions):
    kind: Literal["transactions"]
    folder: UserPath
    path: Path
    products: Path | None = None
    customers: Path | None = None
    calendar: Path | None = None

    def load_study(self, seed: int) -> Study:
        """Call `read_transactions`, with the paths resolved against `folder`."""
        settings = self.model_dump(exclude={"kind", "folder"})
        for name in ("path", "products", "customers", "calendar"):
            settings[name] = settings[name] and self.folder / settings[name].expanduser()
        return read_transactions(**settings)


DataSettings = Annotated[
    ReferenceSettings | SimulatedChoiceSettings | TableSettings | TransactionsSettings,
    Field(discriminator="kind"),
]
