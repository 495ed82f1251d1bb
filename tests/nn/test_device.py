import pytest
import torch

from undercroft import UndercroftError
from undercroft.nn.device import choose_device
from undercroft.sweep.pools import LocalPool

RECENT = "sm_75 sm_80 sm_86 sm_90a sm_100 sm_120 compute_120"


@pytest.fixture
def gpus(monkeypatch):
    def pretend(built_for, *capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla P100")

    return pretend


@pytest.mark.parametrize(
    ("built_for", "capabilities", "expected"),
    [
        (RECENT, [(8, 9)], "cuda"),
        (RECENT, [(9, 0)], "cuda"),
        (RECENT, [(13, 0)], "cuda"),
        (RECENT, [(7, 0)], "cpu"),
        (RECENT, [(6, 0), (8, 0)], "cuda:1"),
        ("sm_80 sm_90", [(12, 0)], "cpu"),
        ("gfx90a gfx942", [(9, 4)], "cuda"),
    ],
)
def test_auto_takes_the_first_gpu_that_torch_has_kernels_for(gpus, built_for, capabilities, expected):
    gpus(built_for, *capabilities)
    assert str(choose_device("auto")) == expected


def test_a_gpu_without_kernels_is_named_and_is_refused_if_asked_for(gpus, capsys):
    gpus(RECENT, (6, 0))
    choose_device("auto")
    assert "no kernels for the Tesla P100 (compute capability 6.0). Using the CPU." in capsys.readouterr().err
    with pytest.raises(UndercroftError, match="no kernels for the Tesla P100"):
        choose_device("cuda")
    with pytest.raises(UndercroftError, match="none that torch can use"):
        LocalPool(cpus=1, gpus=1)
