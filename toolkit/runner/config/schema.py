"""Finding a task by name, and validating a config against that task's schema."""

import importlib
import json
from types import ModuleType
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from toolkit.common.config import RunSettings
from toolkit.common.errors import UserError, suggest_name
from toolkit.runner.config.catalog import PACKAGE_DIRECTORY
from toolkit.runner.config.keys import flatten_config, has_prefix
from toolkit.runner.config.spelling import resolve_spelling
from toolkit.runner.messages import expand_keywords

MISSING_VALUE = "???"


def find_task(name: object) -> ModuleType:
    """Import `toolkit.SUBPACKAGE.tasks.NAME`, with `Settings`, `load`, `compute` and `report`."""
    paths = sorted(PACKAGE_DIRECTORY.glob("*/tasks/[!_]*.py"))
    subpackages = {path.stem: path.parts[-3] for path in paths}
    if str(name) not in subpackages:
        raise UserError(f"There is no task={name}. {suggest_name(str(name), subpackages)}")
    return importlib.import_module(f"toolkit.{subpackages[str(name)]}.tasks.{name}")


def resolve_config(config: DictConfig) -> dict[str, Any]:
    """Return a composed config as nested dictionaries, with its interpolations resolved."""
    try:
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    except OmegaConfBaseException as error:
        # An option of another task lacks the keys that this task's settings refer to.
        unresolved = cast(dict[str, Any], OmegaConf.to_container(config))
        try:
            _build_settings(unresolved)
        except ValidationError as validation_error:
            _raise_on_incompatible_option(unresolved, validation_error.errors())
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def validate_config(config: dict[str, Any]) -> RunSettings:
    """Return the task's settings, or raise a `UserError` about the most likely root cause."""
    missing = [
        f"{key}=..." for key, value in flatten_config(config).items() if value == MISSING_VALUE
    ]
    try:
        settings = _build_settings(config)
    except ValidationError as error:
        problems = error.errors()
        _raise_on_incompatible_option(config, problems)
        if unknown := [problem for problem in problems if problem["type"] == "extra_forbidden"]:
            raise UserError(_describe_unknown_key(config, unknown)) from error
        if not missing:
            raise UserError(_describe_invalid_value(config, problems)) from error
    if missing:
        raise UserError(f"This run needs {' and '.join(missing)} on the command line.")
    return settings


def serialize_settings(settings: RunSettings) -> dict[str, Any]:
    """Return the content of `config.yaml` for `settings`."""
    return json.loads(settings.model_dump_json())


def _build_settings(config: dict[str, Any]) -> RunSettings:
    """Validate `config`. A setting that rejects a number, or makes it text, gets its spelling."""
    schema = find_task(config.get("task")).Settings
    text_keys: set[str] = set()
    try:
        settings = schema.model_validate(resolve_spelling(config))
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["type"].endswith("_type")]
        text_keys = {_get_key(config, problem) for problem in problems}
        settings = schema.model_validate(resolve_spelling(config, text_keys))
    values = flatten_config(serialize_settings(settings))
    text_keys |= {key for key, value in values.items() if _is_text(value)}
    settings = schema.model_validate(resolve_spelling(config, text_keys))
    # A run has exactly the settings that a sweep's job or a rerun reads from config.yaml.
    return schema.model_validate(serialize_settings(settings))


def _is_text(value: object) -> bool:
    return all(map(_is_text, value)) if isinstance(value, list) else isinstance(value, str)


def _raise_on_incompatible_option(config: dict[str, Any], problems: list[ErrorDetails]) -> None:
    for problem in problems:
        if problem["type"] == "union_tag_invalid":
            key, context = _get_key(config, problem), problem["ctx"]
            raise UserError(
                f"{key}={context['tag']} is not compatible with task={config['task']}. "
                f"Change the task, or choose from {context['expected_tags']}."
            )


def _get_key(config: Any, problem: ErrorDetails) -> str:
    """The dotted key of a problem, without the union members that pydantic inserts."""
    names = []
    for name in problem["loc"]:
        if isinstance(config, dict) and name in config:
            names.append(str(name))
            config = config[name]
    if problem["type"] == "missing" and isinstance(config, dict):
        names.append(str(problem["loc"][-1]))
    return ".".join(names)


def _describe_unknown_key(config: dict[str, Any], problems: list[ErrorDetails]) -> str:
    prefixes = [_get_key(config, problem) for problem in problems]
    keys = list(flatten_config(config))
    unknown = [key for key in keys if has_prefix(key, prefixes)]
    known = [key for key in keys if key not in unknown]
    return f"{unknown[0]} is not a setting of this run. {suggest_name(unknown[0], known)}"


def _describe_invalid_value(config: dict[str, Any], problems: list[ErrorDetails]) -> str:
    key, first = _get_key(config, problems[0]), problems[0]
    if first["type"] == "value_error":  # a schema's own validator, with its own message
        message = expand_keywords(first["msg"].removeprefix("Value error, "), config)
        return f"{key}: {message}" if key and key not in message else message
    if first["type"] == "missing" and isinstance(first["input"], dict):
        return f"This run needs +{key}=... on the command line."
    messages = [problem["msg"] for problem in problems if _get_key(config, problem) == key]
    expected = ", or ".join(dict.fromkeys(text.removeprefix("Input should ") for text in messages))
    verb = "it should " if first["msg"].startswith("Input should") else ""
    return f"{key}={first['input']} is not valid: {verb}{expected}."
