import pytest
import torch

from undercroft.nn.cpu_ops import drop_out


@pytest.mark.parametrize("chance", [0, 0.1, 0.5, 1])
def test_it_drops_that_share_of_every_column_and_scales_the_rest(chance):
    torch.manual_seed(0)
    values = torch.ones(20_001, 5, requires_grad=True)
    left = drop_out(values, chance)
    assert (left == 0).float().mean(0).tolist() == pytest.approx([chance] * 5, abs=0.015)
    assert torch.allclose(left[left != 0] * (1 - chance), torch.ones(()))
    left.sum().backward()
    assert torch.equal(values.grad, left)
