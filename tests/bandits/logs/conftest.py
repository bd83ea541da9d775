from pathlib import Path

import pytest
from omegaconf import OmegaConf
from pydantic import TypeAdapter

from toolkit.bandits.logs.sources import LogOption

DATA = Path(__file__).parents[3] / "conf" / "data"
SOURCE = TypeAdapter(LogOption)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def load_log():
    """Load an option of the `data` group, with its shipped defaults and some overrides."""

    def load_option(option, with_context=False, **overrides):
        defaults = OmegaConf.to_container(OmegaConf.load(DATA / f"{option}.yaml"))
        return SOURCE.validate_python(defaults | overrides).load(with_context)

    return load_option
