"""Base classes of the schemas against which configs and keyword arguments are validated."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from toolkit.common.errors import UserError, suggest_name


def _resolve_path(path: object) -> object:
    is_path = isinstance(path, str | int | float | Path)
    return Path(str(path)).expanduser().absolute() if is_path else path


UserPath = Annotated[Path, BeforeValidator(_resolve_path)]


class ConfigModel(BaseModel):
    """A mapping in the config. Options of one group are told apart by a `kind` field."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class PlotSettings(ConfigModel):
    """The `plot` group."""

    dpi: int = Field(ge=30, le=600)
    window: PositiveInt | Literal["auto"]


class RunSettings(ConfigModel):
    """What every task's `Settings` extends."""

    task: str
    seed: NonNegativeInt = Field(lt=2**32)
    threads: PositiveInt | Literal["auto"]
    output_dir: UserPath | None
    plot: PlotSettings


def validate_arguments[Model: BaseModel](model: type[Model], /, **values: object) -> Model:
    """Build `model` from keyword arguments, or raise a `UserError` about the first invalid one."""
    try:
        return model(**values)
    except ValidationError as error:
        first, *others = error.errors()
        if first["type"] == "value_error":  # a validator's own message
            raise UserError(first["msg"].removeprefix("Value error, ")) from error
        name, path = str(first["loc"][0]), ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            hint = suggest_name(name, model.model_fields) if path == name else "Remove it."
            raise UserError(f"`{path}` is not a setting. {hint}") from error
        if first["type"] == "missing":
            raise UserError(f"`{path}` is required.") from error
        messages = [each["msg"] for each in (first, *others) if each["loc"][:1] == (name,)]
        expected = ", or ".join(dict.fromkeys(messages)).replace("Input should", "it should")
        raise UserError(f"`{name}={values[name]!r:.60}` is not valid: {expected}.") from error
