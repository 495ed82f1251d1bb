import pytest
import torch

from undercroft.nn.cores import make_core
from undercroft.nn.heads import accuracy, one_hot
from undercroft.nn.lookup import sum_rows, sum_rows_by_torch


@pytest.mark.parametrize("lookup", [sum_rows, sum_rows_by_torch])
def test_row_sums_and_their_gradients(lookup):
    table = torch.tensor([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]], requires_grad=True)
    sums = lookup(table, torch.tensor([[0, 0, 2], [1, -1, -1]], dtype=torch.int16))
    assert sums.tolist() == [[102, 204], [10, 20]]
    sums.backward(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert table.grad.tolist() == [[2, 4], [3, 4], [1, 2]]


def test_an_id_outside_the_table_is_an_error():
    with pytest.raises(IndexError):
        sum_rows(torch.zeros(3, 2), torch.tensor([[3]]))


def test_the_lstm_equals_torchs_run_on_each_game_alone():
    torch.manual_seed(0)
    core = make_core("lstm", 5, 7, 2, 0.0)
    inputs, is_first = torch.randn(2, 9, 5), torch.zeros(2, 9, dtype=torch.bool)
    is_first[:, 0] = is_first[0, 4] = is_first[1, 5] = True
    outputs, _ = core(inputs, torch.randn(2, core.state_size), is_first)
    for row, cut in ((0, 4), (1, 5)):
        games = [core.lstm(part)[0] for part in (inputs[row, :cut], inputs[row, cut:])]
        torch.testing.assert_close(outputs[row], torch.cat(games))


def test_the_fused_call_is_split_only_where_a_game_begins():
    core, lengths = make_core("lstm", 3, 4, 1, 0.0), []
    core.lstm.register_forward_hook(lambda module, inputs, outputs: lengths.append(inputs[0].shape[1]))
    is_first = torch.zeros(4, 16, dtype=torch.bool)
    is_first[1, 0] = is_first[2, 6] = True
    core(torch.zeros(4, 16, 3), torch.zeros(4, core.state_size), is_first)
    assert lengths == [6, 10]


def test_actions_with_several_heads():
    actions = torch.tensor([[1, 2], [-1, -1]])
    assert one_hot(actions, (2, 3)).tolist() == [[0, 1, 0, 0, 1], [0, 0, 0, 0, 0]]
    assert accuracy(torch.tensor([[0.0, 1, 5, 0, 0]]), actions[:1], (2, 3)).tolist() == [0.5]
