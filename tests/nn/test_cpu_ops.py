import pytest
import torch

from undercroft.nn.cpu_ops import Dense, drop_out


@pytest.mark.parametrize("chance", [0, 0.1, 0.5, 1])
def test_it_drops_that_share_of_every_column_and_scales_the_rest(chance):
    torch.manual_seed(0)
    values = torch.ones(20_001, 5, requires_grad=True)
    left = drop_out(values, chance)
    assert (left == 0).float().mean(0).tolist() == pytest.approx([chance] * 5, abs=0.015)
    assert torch.allclose(left[left != 0] * (1 - chance), torch.ones(()))
    left.sum().backward()
    assert torch.equal(values.grad, left)


def test_a_dense_layer_is_torchs_linear_one_to_the_second_derivative():
    torch.manual_seed(0)
    ours, theirs = Dense(256, 128), torch.nn.Linear(256, 128)
    theirs.load_state_dict(ours.state_dict())
    inputs = torch.randn(4, 64, 300)[..., :256].requires_grad_()
    found = []
    for layer in (ours, theirs):
        outputs = layer(inputs).relu_()
        (slope,) = torch.autograd.grad(outputs.square().mean(), inputs, create_graph=True)
        (outputs.mean() + 1e4 * slope.square().sum()).backward()
        found.append((outputs, slope, layer.weight.grad, layer.bias.grad))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)
