"""An algorithm whose `play` does not return logits."""

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError

OWN = """
from undercroft.algorithms import bc


class Mine(bc.BC):
    def play(self, outputs):
        logits = outputs["policy"]
        return {}
"""


@pytest.mark.parametrize(
    ("returned", "named"),
    [
        ("logits.argmax(-1)", r"torch.int64 \[2, 3\]"),
        ("logits[:, -1]", r"torch.float32 \[2, 2\]"),
        ("logits[..., :1]", r"torch.float32 \[2, 3, 1\]"),
        ("logits.squeeze(1)", r"torch.float32 \[2, 2\]"),
        ("logits > 0", "torch.bool"),
        ("logits.detach().numpy()", "ndarray"),
        ("outputs", "dict"),
        ("None", "NoneType"),
    ],
)
def test_it_is_refused_before_anything_is_written(recall_store, tmp_path, returned, named):
    (tmp_path / "mine.py").write_text(OWN.format(returned))
    with pytest.raises(UndercroftError, match=f"Mine's `play` returned {named}.*a logit for each action"):
        undercroft.train(tmp_path / "mine.py", data=recall_store, out=tmp_path / "run", update_steps=1)
    assert not (tmp_path / "run").exists()


def test_a_fault_that_only_play_shows_is_named_there(recall_store, tmp_path):
    (tmp_path / "mine.py").write_text(OWN.format("logits.squeeze(0)"))
    run = undercroft.train(tmp_path / "mine.py", data=recall_store, out=tmp_path / "run", update_steps=1).run
    with pytest.raises(UndercroftError, match=r"returned torch.float32 \[1, 2\].*here is \[1, 1, 2\]"):
        undercroft.load_policy(run, trust_code=True).act({"sign": np.zeros(1, np.uint8)})
