"""A user's own policy, named in a config by its file."""

import sys
from types import ModuleType
from typing import Literal

from pydantic import ConfigDict, ValidationError

from toolkit.bandits.policies.base import Policy, wrap_policy_errors
from toolkit.common.config import ConfigModel, UserPath
from toolkit.common.errors import UserError, suggest_name
from toolkit.common.inputs import fingerprint


class PolicyFile(ConfigModel):
    """The last policy class that a Python file defines. Other keys are that class's settings."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["file"]
    path: UserPath

    def load(self, name: str) -> Policy:
        """Return an instance of the file's policy. `name` is its name in error messages."""
        policy = self._load_policy_class(name)
        try:
            return policy(**(self.model_extra or {}))
        except ValidationError as error:
            detail = error.errors()[0]
            setting = ".".join(map(str, detail["loc"]))
            is_unknown = detail["type"] == "extra_forbidden"
            hint = (
                suggest_name(setting, policy.model_fields) if is_unknown else "Set it in the YAML."
            )
            raise UserError(f"policy.{name}.{setting}: {detail['msg']}. {hint}") from error

    def _load_policy_class(self, name: str) -> type[Policy]:
        """Execute the source directly, because Python's bytecode cache can miss a recent edit."""
        module = ModuleType(f"user_policy_{fingerprint(self.path)[:16]}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        with wrap_policy_errors(name):
            exec(compile(self.path.read_bytes(), self.path, "exec"), vars(module))
        classes = [
            value
            for value in vars(module).values()
            if isinstance(value, type)
            and issubclass(value, Policy)
            and value.__module__ == module.__name__
        ]
        if not classes:
            raise UserError(f"{self.path} defines no policy. Subclass Policy or PythonPolicy.")
        return classes[-1]
