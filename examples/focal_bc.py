"""An algorithm of your own: cloning with the focal loss (Lin et al., 2017), which plays down easy steps.

undercroft train examples/focal_bc.py --data games.store --focus 2 --out runs/focal
undercroft eval runs/focal --trust-code
"""

from dataclasses import dataclass

from torch import Tensor, nn

from undercroft.algorithms import Algorithm, Batch, Losses, Outputs, pick


@dataclass(frozen=True)
class FocalConfig:
    focus: float = 1.0
    """0 is plain cloning. Higher values weigh well-predicted steps less."""


class FocalBC(Algorithm):
    Config = FocalConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions)}

    def loss(self, batch: Batch) -> Losses:
        log_likelihood = pick(batch.outputs["policy"].log_softmax(-1), batch.actions)  # [batch, time]
        weight = (1 - log_likelihood.detach().exp()) ** self.config.focus
        return {"loss": -weight * log_likelihood, "cross_entropy": -log_likelihood}

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
