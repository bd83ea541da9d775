"""Every use of Hydra's private API. `pyproject.toml` bounds Hydra's version for this module."""

import argparse
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from antlr4 import CommonTokenStream, InputStream
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.overrides_visitor import HydraOverrideVisitor
from hydra.core.override_parser.types import ChoiceSweep, Override, ValueType
from hydra.core.plugins import Plugins
from hydra.grammar.gen.OverrideLexer import OverrideLexer
from hydra.grammar.gen.OverrideParser import OverrideParser
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from toolkit.common.errors import UserError
from toolkit.runner.config.spelling import attach_spelling

PRIMARY_CONFIG = "config"
GRID_SWEEPER_TARGET = BasicSweeperConf._target_
MAX_JOBS = 10_000


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    """Parse a command line with Hydra's argument parser, and reject unsupported flags."""
    # Hydra 1.3 passes a lazy object as a help string, which Python 3.14 rejects. The check stays
    # disabled because shell completion builds a parser of its own.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    flags, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    if unknown:
        raise UserError(f"{unknown[0]} is not a flag. Write SETTING=VALUE, or see toolkit --help.")
    if flags.config_path or flags.config_name or flags.experimental_rerun:
        raise UserError("Use --config-dir DIR for your own configs, and toolkit rerun DIR.")
    return flags


def initialize_hydra(main_directory: Path, user_directory: Path | None) -> None:
    """Prepare `hydra.compose` to search `user_directory` first, which Hydra would search last."""
    version.setbase("1.3")
    search_path = create_config_search_path(f"file://{main_directory}")
    if user_directory:
        search_path.prepend("user", f"file://{user_directory}", SearchPathQuery(provider="main"))
    GlobalHydra.instance().clear()
    Hydra.create_main_hydra2("toolkit", search_path)


def print_information(flags: argparse.Namespace, lines: list[str]) -> None:
    """Answer `--cfg`, `--info`, `--hydra-help` or `--shell-completion`."""
    hydra = GlobalHydra.instance().hydra
    assert hydra is not None
    if flags.cfg:
        hydra.show_cfg(PRIMARY_CONFIG, lines, flags.cfg, flags.package, flags.resolve)
    elif flags.info:
        hydra.show_info(flags.info, PRIMARY_CONFIG, lines)
    elif flags.hydra_help:
        hydra.hydra_help(PRIMARY_CONFIG, get_args_parser(), flags)
    else:
        hydra.shell_completion(PRIMARY_CONFIG, lines)


class _SpellingVisitor(HydraOverrideVisitor):
    def _createPrimitive(self, context: Any) -> Any:
        value = super()._createPrimitive(context)
        is_argument = isinstance(context.parentCtx.parentCtx, OverrideParser.FunctionContext)
        if is_argument and isinstance(value, bool):  # as in `sort(..., reverse=true)`
            return value
        return attach_spelling(value, context.getText().strip())


def _expand_range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """`range` in exact decimal arithmetic, and as a list that `sort` cannot shift.

    In Hydra 1.3, `range(0,0.9,0.3)` includes 0.8999..., and `sort(range(50,0,-20))` is 20, 40, 60.
    """
    bounds = (0, start, step) if stop is None else (start, stop, step)
    convert = int if all(isinstance(bound, int) for bound in bounds) else float
    first, end, increment = (Fraction(repr(convert(bound))) for bound in bounds)
    if not increment:
        raise UserError("The step of a range must not be 0.")
    count = min(math.ceil((end - first) / increment), MAX_JOBS + 1)
    return ChoiceSweep(list=[convert(first + index * increment) for index in range(count)])


def parse_override(line: str) -> Override:
    """Parse an override with Hydra's grammar, preserving the spelling of numbers and booleans."""
    OverridesParser.create().parse_overrides([line])  # raises on a syntax error
    functions = create_functions()
    functions.functions["range"] = _expand_range
    tree = OverrideParser(CommonTokenStream(OverrideLexer(InputStream(line)))).override()
    override = _SpellingVisitor(functions).visit(tree)
    return replace(override, input_line=line, config_loader=GlobalHydra.instance().config_loader())


def expand_sweep(override: Override) -> list[Override]:
    """Return an override for each value of a discrete sweep, or else the override itself."""
    if not override.is_sweep_override():
        return [override]
    key = override.get_key_element()
    return [
        replace(
            override,
            _value=value,
            value_type=ValueType.ELEMENT,
            input_line=f"{key}={Override._get_value_element_as_str(value)}",
        )
        for value in override.sweep_iterator()
    ]


def list_composed_files(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Return the config path and the package of each file that `lines` compose, in order."""
    loader = GlobalHydra.instance().config_loader()
    defaults = loader.compute_defaults_list(PRIMARY_CONFIG, list(lines), RunMode.RUN).defaults
    return [(default.config_path, default.package) for default in defaults]


def allow_spelled_values(config: DictConfig) -> None:
    """Let `config` and its copies contain the values of `attach_spelling`."""
    config._set_flag("allow_objects", True)


def apply_override(override: Override, config: DictConfig) -> None:
    """Change, add or delete one value of a composed config, as composition would."""
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


@dataclass(frozen=True)
class _JobNameLoader:
    """The config loader of a launcher. Jobs are composed already, so it passes on only a name."""

    def load_sweep_config(self, master: DictConfig, overrides: Sequence[str]) -> DictConfig:
        config = deepcopy(master)
        OmegaConf.update(config, "job", overrides[0].removeprefix("job="), force_add=True)
        return config


def create_launcher(master: DictConfig, run_job: Callable[[DictConfig], None]) -> Launcher:
    """Instantiate `master.hydra.launcher`. A job launched as `job=NAME` gets `config.job`."""
    context = HydraContext(_JobNameLoader(), Callbacks(master))  # type: ignore[arg-type]
    return Plugins.instance().instantiate_launcher(context, run_job, master)
