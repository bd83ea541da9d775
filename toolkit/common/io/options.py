"""The settings that resolve what a file leaves ambiguous."""

from typing import Literal

from pydantic import field_validator

from toolkit.common.config import ConfigModel


class ReadOptions(ConfigModel):
    """How to read a user's table. The settings of each such table extend this class.

    Attributes:
        sheet: The name of the sheet, for a workbook that has several.
        decimal: The decimal mark of numbers stored as text. `auto` takes the one that cells prove.
        encoding: The encoding of a CSV file. `auto` is UTF-8, UTF-16 or Windows-1252.
    """

    sheet: str | None = None
    decimal: Literal["auto", "point", "comma"] = "auto"
    encoding: str = "auto"

    @property
    def decimal_mark(self) -> str | None:
        """The character that `decimal` states, if it states one."""
        return {"point": ".", "comma": ","}.get(self.decimal)

    @field_validator("encoding")
    @classmethod
    def check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode("utf-8" if encoding == "auto" else encoding)
        except LookupError as error:
            raise ValueError(f"`encoding={encoding}` is unknown. Name one like cp1251.") from error
        return encoding
