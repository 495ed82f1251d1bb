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
        options = {name: getattr(self, name) for name in field_names(PlayOptions)}
        return options | {"greedy": greedy_or_sampled(self.greedy, self.sample)}


def greedy_or_sampled(greedy: bool, sample: bool) -> bool | None:
    require(not (greedy and sample), "Choose one of --greedy and --sample.")
    return greedy if greedy or sample else None
