"""One step of any network as an ONNX graph, traced from its torch module, which ONNX Runtime plays quickly."""

import io
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.nn.network import Inputs, Network, Outputs

PREVIOUS_ACTIONS, MEMORY, NEXT_MEMORY, LOGITS = "previous_actions", "memory", "next_memory", "logits"
_OPSET = 18
_TOLERANCE = 1e-4
_ONLY_CHECKING_SHAPES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    f"{Path(nn.modules.__file__).parent}{os.sep}",
)


class UntraceableError(Exception):
    """No graph could be shown to compute what the network does."""


class _Step(nn.Module):
    """Every input and output is `[games, ...]`, but for what an encoder's `prepare` shapes otherwise."""

    def __init__(self, network: Network, names: list[str], play: Callable[[Outputs], Tensor] | None) -> None:
        super().__init__()
        self.network = network
        self._names = names
        self._play = play
        self.output_names = [
            *[LOGITS] * bool(play),
            *(f"heads/{name}" for name in network.heads),
            NEXT_MEMORY,
        ]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        features = dict(zip(self._names, tensors, strict=True))
        previous_actions = features.pop(PREVIOUS_ACTIONS)[:, None]
        memory = features.pop(MEMORY)
        is_first = torch.zeros(previous_actions.shape[:2], dtype=torch.bool)
        outputs, memory = self.network(Inputs(features, previous_actions, is_first), memory)
        logits = [self._play(outputs)] if self._play else []
        return *(output[:, 0] for output in (*logits, *outputs.values())), memory.clone()


class Graph:
    """It is checked against torch on each of `examples`. With one, its shapes are fixed; with more, the first is free.

    Args:
        examples: Each has the encoder's prepared features, `previous_actions` and `memory`.
        play: If given, the first output is the `logits` that it makes of the heads' outputs.
    """

    def __init__(
        self, network: Network, examples: list[Arrays], play: Callable[[Outputs], Tensor] | None = None
    ) -> None:
        step = _Step(network, list(examples[0]), play).eval()
        self._output_names = step.output_names
        self._heads = list(network.heads)
        try:
            self.model = _traced(step, examples[0], any_batch=len(examples) > 1)
            self._session = _session(self.model)
            self._input_names = [node.name for node in self._session.get_inputs()]
            for example in examples:
                with torch.no_grad():
                    wanted = step(*map(torch.from_numpy, example.values()))
                for ours, theirs in zip(self._run(example), wanted, strict=True):
                    np.testing.assert_allclose(ours, theirs.numpy(), _TOLERANCE, _TOLERANCE, strict=True)
        except (
            Exception
        ) as error:  # a user's module, the exporter and the runtime each have errors of their own
            raise UntraceableError(str(error).strip().partition("\n")[0]) from error

    def __call__(self, inputs: Arrays) -> tuple[Arrays, np.ndarray]:
        """The heads' outputs, and the next memory."""
        try:
            *outputs, memory = self._run(inputs)
        except Exception as error:  # as when `prepare` gives other shapes than it did
            raise UntraceableError(str(error)) from error
        return dict(zip(self._heads, outputs[-len(self._heads) :], strict=True)), memory

    def with_metadata(self, metadata: Mapping[str, str]) -> bytes:
        import onnx

        model = onnx.load_from_string(self.model)
        onnx.helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())

    def _run(self, inputs: Arrays) -> list[np.ndarray]:
        return list(self._session.run(self._output_names, {name: inputs[name] for name in self._input_names}))


def _traced(step: _Step, example: Arrays, *, any_batch: bool) -> bytes:
    """Tracing takes a fraction of a second, where `torch.export` takes many, in every worker."""
    file = io.BytesIO()
    free = {name: {0: "games"} for name in (PREVIOUS_ACTIONS, MEMORY, *step.output_names)}
    free |= {name: {0: f"rows of {name}"} for name in example.keys() - free.keys()}
    with warnings.catch_warnings(record=True) as warned, torch.no_grad():
        warnings.simplefilter("always")
        torch.onnx.export(
            step,
            tuple(map(torch.from_numpy, example.values())),
            file,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=step.output_names,
            dynamic_axes=free if any_batch else None,
            opset_version=_OPSET,
            dynamo=False,
        )
    for warning in warned:  # a trace keeps only the branch that the example took
        left_torch = str(warning.message).startswith(("Converting a tensor", "torch.from_numpy"))
        if left_torch and not warning.filename.startswith(_ONLY_CHECKING_SHAPES):
            raise UntraceableError(
                f"{warning.filename}, line {warning.lineno}, computes outside torch's tensors"
            )
    return file.getvalue()


def _session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to its makers from its import onward
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
