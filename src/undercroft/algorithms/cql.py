"""Conservative Q-learning (Kumar et al., 2020): Q-learning that keeps unseen actions' values low.

    loss = logsumexp Q(s, .) - Q(s, a)  +  alpha * (Q(s, a) - r - gamma * max Q_target(s', .))^2

As in Katakomba, alpha weighs the TD term, not the conservative one. The conservative term is the
cross-entropy of softmax Q, so a small alpha is close to cloning, and softmax Q is a policy to sample from.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Losses,
    NonNegative,
    Outputs,
    TDBatch,
    TDConfig,
    pick,
)


@dataclass(frozen=True)
class CQLConfig(TDConfig):
    alpha: NonNegative = 1e-4
    """The weight of the TD loss."""


def cql_loss(batch: TDBatch, config: CQLConfig) -> Losses:
    every_q = batch.outputs["q"]  # [batch, time, actions]
    q = pick(every_q, batch.actions)
    td_error = batch.td_error(q, batch.next_target_outputs["q"].amax(-1))
    conservative_loss = every_q.logsumexp(-1) - q
    return {
        "loss": conservative_loss + config.alpha * td_error**2,
        "conservative_loss": conservative_loss,
        "td_error": td_error.abs(),
        "q": q,
    }


class CQL(Algorithm):
    Config = CQLConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"q": nn.Linear(width, self.num_actions)}

    def loss(self, batch: TDBatch) -> Losses:
        return cql_loss(batch, self.config)

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["q"]
