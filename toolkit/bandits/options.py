"""The schema of the config groups `policy` and `evaluator`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union

from pydantic import Field

from toolkit.bandits.policies import BUILT_IN, Policy
from toolkit.bandits.policies.from_file import PolicyFile
from toolkit.bandits.replay.evaluators import EVALUATORS
from toolkit.common.config import ConfigModel

PolicyOption: Any = Annotated[Union[*BUILT_IN.values(), PolicyFile], Field(discriminator="kind")]
EvaluatorName: Any = Literal[*EVALUATORS]


def load_policies(options: Mapping[str, Policy | PolicyFile]) -> dict[str, Policy]:
    """Return the policies by name, after executing the files of users' own."""
    return {
        name: option.load(name) if isinstance(option, PolicyFile) else option
        for name, option in options.items()
    }


class EvaluatorOption(ConfigModel):
    """An option of the `evaluator` group."""

    kind: EvaluatorName
    default_horizon: Literal["auto", "all"]

    @property
    def uses_context(self) -> bool:
        """Whether the evaluator reads the log's context even if no policy does."""
        return EVALUATORS[self.kind].uses_context
