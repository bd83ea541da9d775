"""A sweep's jobs: one validated config for each combination of the swept values."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from toolkit.common.errors import UserError
from toolkit.common.progress import create_progress_bar
from toolkit.runner.config.composer import Composer, Composition
from toolkit.runner.config.hydra_adapter import GRID_SWEEPER_TARGET, MAX_JOBS, expand_sweep
from toolkit.runner.config.keys import flatten_config
from toolkit.runner.config.schema import resolve_config, serialize_settings, validate_config
from toolkit.runner.config.spelling import SpelledValue, resolve_spelling
from toolkit.runner.sweep.collect import format_label, to_cell


@dataclass(frozen=True)
class Job:
    """One combination of values.

    Attributes:
        swept: The swept values by key, without the settings that this job lacks.
        config: Its resolved settings.
        error: Why `config` is not valid, if it is not.
    """

    swept: dict[str, Any]
    config: dict[str, Any]
    error: str | None


def plan_jobs(composer: Composer, sweeper: DictConfig, overrides: list[Override]) -> list[Job]:
    """Return the grid of `overrides` and of the `hydra.sweeper` params that they do not replace.

    An override applies to the jobs that have its setting, and is an error if none has.
    """
    if sweeper._target_ != GRID_SWEEPER_TARGET:
        raise UserError(
            f"hydra/sweeper ({sweeper._target_}) is not supported: a sweep is always a grid. "
            "Remove the sweeper, and list the values with commas or range()."
        )
    preset_lines = [f"{key}={value}" for key, value in (sweeper.params or {}).items()]
    by_key = {
        override.get_key_element(): override
        for override in [*composer.parse_overrides(preset_lines), *overrides]
    }
    swept_keys = {each.key_or_group for each in by_key.values() if each.is_sweep_override()}
    axes = [_list_values(override) for override in by_key.values()]
    job_count = math.prod(map(len, axes))
    if not 0 < job_count <= MAX_JOBS:
        raise UserError(f"A sweep must have 1 to {MAX_JOBS:,} jobs. Change the swept values.")

    jobs, unknown_keys = [], []
    with create_progress_bar("Planning", job_count, "job") as progress:
        for combination in product(*axes):
            composition = composer.compose_config(combination)
            swept = [override for override in combination if override.key_or_group in swept_keys]
            jobs.append(_create_job(composition, swept))
            unknown_keys.append(composition.unknown_keys)
            if composition.hydra_config.sweeper.params != sweeper.params:
                label = format_label(jobs[-1].swept)
                raise UserError(
                    f"{label} is a sweep itself. Run it alone, then use toolkit report."
                )
            progress.update()
    composer.raise_on_unknown_keys(*unknown_keys)
    if all(job.error for job in jobs):
        raise UserError(jobs[0].error)
    return jobs


def _list_values(override: Override) -> list[Override]:
    if override.is_sweep_override() and override.is_hydra_override():
        raise UserError(f"{override.input_line}: Hydra's own settings cannot be swept.")
    if override.is_interval_sweep():
        raise UserError(f"{override.input_line} is not a list of values. Use range() or commas.")
    return expand_sweep(override)


def _create_job(composition: Composition, swept_overrides: Sequence[Override]) -> Job:
    resolved = resolve_config(composition.config)
    try:
        config, error = serialize_settings(validate_config(resolved)), None
    except UserError as user_error:
        config, error = json.loads(json.dumps(resolve_spelling(resolved))), str(user_error)
    validated, swept = flatten_config(config), {}
    for override in swept_overrides:
        key, value = override.key_or_group, override.value()
        if isinstance(value, SpelledValue | list):  # only the schema knows whether it is text
            value = validated.get(key, value)
        if key not in composition.unknown_keys:
            swept[key] = to_cell(resolve_spelling(value))
    return Job(swept, config, error)
