import pytest
import torch

from undercroft.nn.cores import LRUCore, LSTMCore, scan
from undercroft.nn.cpu_ops import sum_rows, sum_rows_by_torch
from undercroft.nn.network import accuracy, one_hot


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
    core = LSTMCore(5, 7, 2, 0.0)
    inputs, is_first = torch.randn(2, 9, 5), torch.zeros(2, 9, dtype=torch.bool)
    is_first[:, 0] = is_first[0, 4] = is_first[1, 5] = True
    outputs, _ = core(inputs, torch.randn(2, core.state_size), is_first)
    for row, cut in ((0, 4), (1, 5)):
        games = [core.lstm(part)[0] for part in (inputs[row, :cut], inputs[row, cut:])]
        torch.testing.assert_close(outputs[row], torch.cat(games))


def test_the_fused_call_is_split_only_where_a_game_begins():
    core, lengths = LSTMCore(3, 4, 1, 0.0), []
    core.lstm.register_forward_hook(lambda module, inputs, outputs: lengths.append(inputs[0].shape[1]))
    is_first = torch.zeros(4, 16, dtype=torch.bool)
    is_first[1, 0] = is_first[2, 6] = True
    core(torch.zeros(4, 16, 3), torch.zeros(4, core.state_size), is_first)
    assert lengths == [6, 10]


def test_actions_with_several_heads():
    actions = torch.tensor([[1, 2], [-1, -1]])
    assert one_hot(actions, (2, 3)).tolist() == [[0, 1, 0, 0, 1], [0, 0, 0, 0, 0]]
    assert accuracy(torch.tensor([[0.0, 1, 5, 0, 0]]), actions[:1], (2, 3)).tolist() == [0.5]


@pytest.mark.parametrize("steps", [1, 2, 7, 16])
def test_the_parallel_scan_equals_the_recurrence_and_its_gradients(steps):
    torch.manual_seed(steps)
    decays, inputs, state = (
        (0.6 * torch.randn(shape, dtype=torch.complex128)).requires_grad_()
        for shape in (3, (5, steps, 3), (5, 3))
    )
    is_first, hidden, expected = torch.rand(5, steps) < 0.25, state, []
    for step in range(steps):
        hidden = torch.where(is_first[:, step, None], 0, decays * hidden) + inputs[:, step]
        expected.append(hidden)
    results = (scan(decays, inputs, is_first, state), torch.stack(expected, 1))
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(r.abs().sum(), (decays, inputs, state)) for r in results)
    )


def test_the_lru_compiles_to_one_graph_of_real_numbers_with_the_same_results():
    torch.manual_seed(0)
    core = LRUCore(5, 6, 1, 0.0)
    arguments = (
        torch.randn(2, 3, 5),
        torch.randn(2, core.state_size),
        torch.tensor([[0, 1, 0], [0, 0, 0]]) > 0,
    )
    kinds = set()

    def note_kinds(graph, inputs):
        kinds.update(getattr(node.meta.get("example_value"), "dtype", None) for node in graph.graph.nodes)
        return graph

    results = []
    for form in (core, torch.compile(core, backend=note_kinds, fullgraph=True)):
        outputs, state = form(*arguments)
        gradients = torch.autograd.grad(outputs.square().sum() + state.sum(), list(core.parameters()))
        results.append((outputs, state, gradients))
    assert kinds - {None} == {torch.float32, torch.bool}
    torch.testing.assert_close(*results)


def test_the_lru_plays_step_by_step_as_it_trains_and_forgets_between_games():
    torch.manual_seed(0)
    core, inputs, is_first = LRUCore(5, 6, 2, 0.0), torch.randn(2, 9, 5), torch.zeros(2, 9, dtype=torch.bool)
    is_first[0, 4] = True
    start = state = torch.randn(2, core.state_size)
    whole, last = core(inputs, start, is_first)
    for step in range(9):
        output, state = core(inputs[:, [step]], state, is_first[:, [step]])
        torch.testing.assert_close(output[:, 0], whole[:, step])
    torch.testing.assert_close(state, last)
    torch.testing.assert_close(core(inputs[:, 4:], 0 * start, 0 * is_first[:, 4:] > 0)[0][0], whole[0, 4:])
