"""Each loss on numbers worked by hand. The batch has three steps: ordinary, a real end, and a cut."""

import math
from math import log

import pytest
import torch
from torch import nn

from undercroft.algorithms import TDBatch
from undercroft.algorithms.awac import AWAC, AWACConfig, awac_loss
from undercroft.algorithms.bc import bc_loss, class_weights
from undercroft.algorithms.cql import CQLConfig, cql_loss
from undercroft.algorithms.iql import IQLConfig, iql_loss
from undercroft.algorithms.rem import REM, Ensemble, REMConfig, rem_loss

QUARTERS = (0.0, log(3))  # logits of 1/4 and 3/4


def batch(outputs, next_outputs=(), target=(), next_target=(), heads=None, target_heads=None):
    """Every step has the same outputs, action 1 and reward 1, with gamma 0.5."""

    def steps(values):
        return {name: torch.tensor([[row] * 3], requires_grad=True) for name, row in dict(values).items()}

    return TDBatch(
        outputs=steps(outputs),
        actions=torch.ones(1, 3, dtype=torch.long),
        heads=heads,
        next_outputs=steps(next_outputs),
        target_outputs=steps(target),
        next_target_outputs=steps(next_target),
        target_heads=target_heads,
        rewards=torch.ones(1, 3),
        discounts=torch.tensor([[0.5, 0, 0]]),
        has_target=torch.tensor([[1.0, 1, 0]]),
    )


def values(tensor):
    return pytest.approx(tensor[0].tolist(), rel=1e-5)


def test_bc_sums_cross_entropy_over_heads():
    assert values(bc_loss(torch.tensor([[QUARTERS] * 2]), torch.tensor([[0, 1]]), (2,))) == [
        log(4),
        log(4 / 3),
    ]
    assert values(bc_loss(torch.tensor([[[*QUARTERS, 0, 0, 0]]]), torch.tensor([[[0, 2]]]), (2, 3))) == [
        log(12)
    ]


def test_cql():
    losses = cql_loss(batch({"q": (3 + log(3), 3.0)}, next_target={"q": (8.0, 2.0)}), CQLConfig(alpha=0.1))
    # Targets are 1 + 0.5 * 8, then 1. The conservative term is -log(1/4).
    assert values(losses["td_error"]) == [2, 2, 0]
    assert values(losses["loss"]) == [log(4) + 0.4, log(4) + 0.4, log(4)]
    assert values(losses["q"]) == [3, 3, 3]


def iql_batch(value):
    return batch(
        {"value": (value,), "q1": (9.0, 2.0), "q2": (9.0, 6.0), "policy": QUARTERS},
        next_outputs={"value": (4.0,)},
        target={"q1": (0.0, 5.0), "q2": (0.0, 3.0)},
    )


@pytest.mark.parametrize(
    ("value", "value_loss", "weight"),
    [(1.0, 0.8 * 4, math.e), (5.0, 0.2 * 4, 1 / math.e), (-997.0, 0.8e6, 100)],
)
def test_iql(value, value_loss, weight):
    losses = iql_loss(iql_batch(value), IQLConfig(temperature=0.5))
    # The advantage is min(5, 3) - value. Targets are 1 + 0.5 * 4, then 1.
    td_losses = [(1 + 9) / 2, (1 + 25) / 2, 0]
    assert values(losses["policy_loss"]) == [weight * log(4 / 3)] * 3
    assert values(losses["loss"]) == [value_loss + td + weight * log(4 / 3) for td in td_losses]


def test_iql_sends_no_gradient_through_its_weight_or_its_target():
    given = iql_batch(1.0)
    iql_loss(given, IQLConfig())["loss"].sum().backward()
    assert values(given.outputs["value"].grad[..., 0]) == [-2 * 0.8 * 2] * 3
    assert given.next_outputs["value"].grad is None


@pytest.mark.parametrize(("temperature", "weight"), [(2.0, math.e**2), (500.0, 100)])
def test_awac(temperature, weight):
    given = batch({"q": (0.0, 4.0), "policy": QUARTERS}, next_target={"q": (2.0, 50.0)})
    losses = awac_loss(given, torch.zeros(1, 3, dtype=torch.long), AWACConfig(temperature=temperature))
    # The advantage is 4 - 3/4 * 4. Targets are 1 + 0.5 * 2, then 1.
    assert values(losses["loss"]) == [td + weight * log(4 / 3) for td in (4, 9, 0)]
    losses["loss"].sum().backward()
    assert values(given.outputs["q"].grad[..., 1]) == [4, 6, 0]


def test_awac_samples_the_next_action_from_the_target_policy():
    torch.manual_seed(0)
    given = batch({"q": (0.0, 1.0), "policy": (9.0, 0.0)}, next_target={"q": (0.0, 2.0), "policy": QUARTERS})
    errors = [AWAC(AWACConfig(), (2,)).loss(given)["td_error"][0, 0].item() for _ in range(1000)]
    assert sum(errors) / 1000 == pytest.approx(0.75, abs=0.04)


def test_rem():
    def ensemble(weights):
        heads = Ensemble(width=1, actions=2, heads=2)
        heads.load_state_dict({"heads.weight": torch.tensor(weights)[:, None], "heads.bias": torch.ones(4)})
        return nn.ModuleDict({"q": heads})

    features = {"features": (2.0,)}
    given = batch(
        features, next_target=features, heads=ensemble([0.0, 4, 0, 0]), target_heads=ensemble([8.0, 0, 0, 4])
    )
    losses = rem_loss(given, torch.tensor([0.25, 0.75]))
    # Q is 2 * (0.25 * 4) + 1. The mixed target Qs are 5 and 7, so targets are 1 + 0.5 * 7, then 1.
    assert values(losses["loss"]) == [1.5**2, 2**2, 0]
    assert given.heads["q"](torch.tensor([2.0])).tolist() == [1, 5]


def test_rem_plays_epsilon_greedily():
    logits = REM(REMConfig(epsilon=0.2), (4,)).play({"q": torch.tensor([[1.0, 3, 2, 0]])})
    assert values(logits.softmax(-1)) == [0.05, 0.85, 0.05, 0.05]


def test_bc_with_smoothing_is_the_kl_divergence_from_the_smoothed_label():
    loss = bc_loss(torch.tensor([[QUARTERS]]), torch.tensor([[0]]), (2,), smoothing=0.2)
    assert loss.item() == pytest.approx(0.9 * math.log(0.9 / 0.25) + 0.1 * math.log(0.1 / 0.75))


def test_bc_weighs_each_head_by_the_rarity_of_its_label():
    weights = class_weights(torch.tensor([0.8, 0.2, 1, 0, 0]), (2, 3), power=1)
    assert weights.tolist() == pytest.approx([0.625, 2.5, 1, 0, 0])
    loss = bc_loss(torch.tensor([[[*QUARTERS, 0, 0, 0]]]), torch.tensor([[[1, 0]]]), (2, 3), weights=weights)
    assert loss.item() == pytest.approx(-2.5 * math.log(0.75) + math.log(3))
