"""The flags that `eval` and `record` share."""

from dataclasses import dataclass
from typing import Annotated, Any

from tyro.conf import arg

from undercroft.cli.parsing import Printing, Switch
from undercroft.errors import require
from undercroft.evaluation.evaluate import PlayOptions
from undercroft.system.settings import field_names


@dataclass(frozen=True, kw_only=True)
class Playing(Printing, PlayOptions):
    greedy: Switch = False
    """Play the likeliest action. With neither this nor --sample, play as the run was configured."""
    sample: Switch = False
    """Sample actions."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """The tasks to play; by default, those that the run was trained on."""

    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder."""

    def options(self) -> dict[str, Any]:
        require(not (self.greedy and self.sample), "Choose one of --greedy and --sample.")
        options = {name: getattr(self, name) for name in field_names(PlayOptions)}
        return options | {"greedy": self.greedy if self.greedy or self.sample else None}
