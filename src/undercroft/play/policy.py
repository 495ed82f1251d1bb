"""A trained agent, ready to play in anyone's loop."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from undercroft.data.schema import SCORES, Arrays
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Environments, NativeForms, Training
from undercroft.nn.device import borrowed_generator, choose_device
from undercroft.nn.frozen import FrozenNetwork, freeze
from undercroft.nn.network import Inputs, Outputs
from undercroft.nn.onnx_graph import MEMORY, PREVIOUS_ACTIONS, Graph, UntraceableError
from undercroft.play.actions import Chooser
from undercroft.play.players import Controls
from undercroft.runs.agent import Agent, build_agent, with_play_settings
from undercroft.runs.checkpoints import Which
from undercroft.runs.policy_file import write_policy_file
from undercroft.runs.saved import open_saved
from undercroft.system.files import StrPath

Observations = Mapping[str, np.ndarray]
Generators = Sequence[np.random.Generator]
QuickStep = Callable[[], tuple[np.ndarray, np.ndarray, Arrays, Arrays]]
"""It gives the actions, their probabilities, the heads' outputs and the encoder's inputs."""


@dataclass(frozen=True)
class PolicyState:
    """What a policy carries from one step to the next, for each of a batch of games."""

    memory: Tensor
    previous_actions: np.ndarray
    waits: np.ndarray
    """[games]: in a game that repeats actions, the steps left before the agent chooses again."""
    notes: np.ndarray | None = None
    """[games]: what the encoder's reader remembers, if it has one."""
    extras: Arrays = field(default_factory=dict)
    """[games, ...]: what a game's own kind of policy remembers. A game begins with zeros."""
    probabilities: np.ndarray | None = None
    """[games, actions]: the distribution behind the last action."""
    inputs: Arrays | None = None
    """What the encoder was given at the last step, if the network ran."""

    def reset(self, games: Sequence[int] | np.ndarray) -> "PolicyState":
        """The state with those games (indices, or a mask) back at their beginning."""
        state = self.select(np.arange(len(self.waits)))
        mask = np.zeros(len(self.waits), bool)
        mask[games] = True
        state.previous_actions[mask] = -1
        for array in (state.waits, *state.extras.values()):
            array[mask] = 0
        if state.notes is not None:
            _as_bytes(state.notes)[mask] = 0
        cleared = torch.from_numpy(mask).to(self.memory.device)[:, None]
        return replace(state, memory=self.memory.masked_fill(cleared, 0))

    def select(self, games: Sequence[int] | np.ndarray) -> "PolicyState":
        """A copy with just those games, by their indices."""
        rows = np.asarray(games, np.int64)
        return PolicyState(
            memory=self.memory[rows],
            previous_actions=self.previous_actions[rows],
            waits=self.waits[rows],
            notes=None if self.notes is None else _as_bytes(self.notes)[rows].ravel().view(self.notes.dtype),
            extras={name: array[rows] for name, array in self.extras.items()},
            probabilities=None if self.probabilities is None else self.probabilities[rows],
        )

    def after(self, actions: np.ndarray) -> "PolicyState":
        """For a loop of your own over `Policy.logits`: the state that it gave, once these actions are taken."""
        return replace(self, previous_actions=np.asarray(actions))


class PolicyStep(NamedTuple):
    actions: np.ndarray
    outputs: Outputs
    """Of every head, `[games, ...]`. It is empty at a step in which every game merely repeats an action."""
    state: PolicyState


def _as_bytes(notes: np.ndarray) -> np.ndarray:
    """NumPy would copy them field by field."""
    return notes.view(np.uint8).reshape(len(notes), notes.dtype.itemsize)


def _playing_head(agent: Agent) -> str | None:
    """The head whose output is the logits as it is, if that is certain. Then a step can do without torch."""
    if type(agent) is not Agent or "algorithm" in agent.code:
        return None
    outputs = agent.network.blank_outputs(1, 1)
    logits = agent.logits(outputs)
    return next((name for name, output in outputs.items() if output is logits), None)


class Policy:
    """Get one from `undercroft.load_policy`. `network` is an ordinary torch module."""

    def __init__(self, agent: Agent, step: int, greedy: bool, temperature: float, seed: int | None) -> None:
        self.network = agent.network.eval()
        self.step = step
        self.greedy = greedy
        self.temperature = temperature
        self._agent = agent
        self._rng = np.random.default_rng(seed)
        self._controls = Controls(agent.game)
        self._forms = NativeForms.of(agent.game)
        self._chooser = Chooser(agent.game.action_sizes, step)
        self._repeat = Environments.of(agent.game).action_repeat
        self._reader = self.network.encoder.reader
        self._remembers = bool(self._reader or self.network.core.state_size)
        self._random_actions = 0.0
        self._batch_width = 0
        self._frozen: FrozenNetwork | None = None
        self._wants_graph = False
        self._graph: Graph | None = None
        self._playing_head = _playing_head(agent)

        game = agent.game
        further = Environments.of(game).extra_fields
        read = self._reader.extra_observations if self._reader else ()
        extra_inputs = self._extra_names = self.network.encoder.extra_inputs
        self._types = {field.name: field.dtype for field in game.fields if field.name in game.observations}
        self._types |= {field.name: field.dtype for field in further if field.name in read}
        self._shown = [field.name for field in further if field.name in extra_inputs and field.name != SCORES]
        self._from_scores = [name for name in extra_inputs if name not in (*self._shown, *self._types)]
        self.observation_names = (*self._types, *self._shown)
        """The observations that it reads."""

    def initial_state(self, games: int = 1) -> PolicyState:
        """The state of so many games, each at its beginning."""
        heads = len(self.network.action_sizes)
        return PolicyState(
            memory=self.network.initial_state(games),
            previous_actions=np.full((games,) if heads == 1 else (games, heads), -1),
            waits=np.zeros(games, np.int64),
            notes=None if self._reader is None else np.zeros(games, self._reader.state_type),
        )

    def act(
        self, observation: Any, state: PolicyState | None = None, *, score: float | None = None
    ) -> tuple[Any, PolicyState]:
        """The action for one observation, and the state for the next. Pass no state at a game's start.

        Call it at every step. In a game that repeats actions, it does the repeating. `score` is the game's so far,
        which only a policy that aims at a return needs.
        """
        observation = self._forms.as_fields(observation)
        names = [name for name in self.observation_names if name in observation]
        batch = {name: np.asarray(observation[name])[None] for name in names}
        scores = None if score is None else np.array([score])
        actions, _, state = self.decide(batch, state or self.initial_state(), scores=scores)
        return actions[0] if actions.ndim > 1 else int(actions[0]), state

    def decide(
        self,
        observations: Observations,
        state: PolicyState,
        generators: Generators | None = None,
        *,
        in_place: bool = False,
        scores: np.ndarray | None = None,
    ) -> PolicyStep:
        """One step of many games, from `[games, ...]` observations. Returns `actions, outputs, state`.

        `generators` gives each game its own random numbers. `in_place` is quicker, and uses up `state`.
        """
        state = state if in_place else state.select(np.arange(len(state.waits)))
        observations = self._forms.as_fields(observations)
        self._forms.check_observations(dict(observations))
        actions, outputs, state = self._step(observations, state, generators, scores)
        tensors = {name: torch.from_numpy(array).to(state.memory.device) for name, array in outputs.items()}
        return PolicyStep(self._forms.native_actions(actions), tensors, state)

    def logits(
        self, observations: Observations, state: PolicyState, *, scores: np.ndarray | None = None
    ) -> tuple[Tensor, PolicyState]:
        """One differentiable step: the logits `[games, actions]`, and the next state.

        Give that state the actions taken, by its `after`.
        """
        state = state.select(np.arange(len(state.waits)))
        inputs = self._read_step(self._forms.as_fields(observations), state, scores)
        outputs, memory = self._forward(inputs, state.previous_actions[:, None], state.memory)
        return self._agent.logits(outputs)[:, 0], replace(state, memory=memory)

    def network_inputs(
        self, observations: Observations, state: PolicyState, *, scores: np.ndarray | None = None
    ) -> tuple[Arrays, PolicyState]:
        """What an exported ONNX graph takes for one step, by name, and the state with the reader's new notes."""
        state = state.select(np.arange(len(state.waits)))
        inputs = self._read_step(self._forms.as_fields(observations), state, scores)
        return self._graph_inputs(inputs, state.previous_actions, state.memory), state

    def save(self, path: StrPath) -> None:
        """Write it, with its weights and its way of playing as they are now, as one safetensors file."""
        agent = self._agent
        way = {"greedy": self.greedy, "sample_temperature": self.temperature}
        spec = replace(agent.spec, settings=agent.spec.settings | way)
        code = next((file.parent for file in agent.code.values()), None)
        write_policy_file(Path(path), self.network.state_dict(), self.step, spec, agent.model_card(), code)

    # For the driver.

    def _fix_arithmetic(self, most_games: int, *, weights_stay: bool) -> None:
        """From now on a game's numbers do not depend on what is played beside it. Call it when the weights change.

        The last bits of torch and of ONNX Runtime depend on a batch's width, so their batches are padded.
        """
        self._batch_width = most_games
        self._frozen = freeze(self.network) if self._frozen is None else FrozenNetwork(self.network)
        self._wants_graph = weights_stay and next(self.network.parameters()).is_cpu

    def _step(
        self,
        observations: Observations,
        state: PolicyState,
        generators: Generators | None,
        scores: np.ndarray | None,
    ) -> tuple[np.ndarray, Arrays, PolicyState]:
        """`decide`, which uses up `state`, and gives NumPy's arrays."""
        waits = state.waits
        generators = generators or [self._rng] * len(waits)
        if self._repeat > 1:
            choosing = waits == 0
            waits = np.where(choosing, self._repeat, waits) - 1
            held = self._controls.held(state.previous_actions)
            # A memory must see every step, as it did in training.
            if not (self._remembers or choosing.any()):
                return held, {}, replace(state, previous_actions=held, waits=waits, inputs=None)

        inputs = self._read_step(observations, state, scores)
        outputs, memory = self._outputs(inputs, state)
        logits = self._numpy_logits(outputs)
        if self._repeat == 1:
            actions, probabilities = self._choose(logits, generators, self.greedy)
        else:
            actions = held
            probabilities = (
                np.zeros_like(logits) if state.probabilities is None else state.probabilities.copy()
            )
            of_choosers = list(itertools.compress(generators, choosing))
            actions[choosing], probabilities[choosing] = self._choose(
                logits[choosing], of_choosers, self.greedy
            )
        return (
            actions,
            outputs,
            PolicyState(memory, actions, waits, state.notes, state.extras, probabilities, inputs),
        )

    def _bind(self, state: PolicyState, generators: Generators) -> tuple[Arrays, QuickStep] | None:
        """For a compiled network: arrays for the games' observations, and `_step` on what they hold at each call.

        All that is the same from step to step is done once, here. `state` is kept up to date in place.
        """
        frozen, head = self._frozen, self._playing_head
        is_plain = type(self) is Policy and self._repeat == 1 and not self._extra_names
        if not (is_plain and frozen and head and self._reader and state.notes is not None):
            return None
        fields = (*self._agent.game.fields, *Environments.of(self._agent.game).extra_fields)
        batch = {field.name: field.empty(len(generators)) for field in fields if field.name in self._types}
        read = self._reader.bind(batch, state.previous_actions, state.notes)

        def step() -> tuple[np.ndarray, np.ndarray, Arrays, Arrays]:
            inputs = read()
            outputs = frozen(inputs)
            actions, probabilities = self._choose(outputs[head], generators, self.greedy)
            state.previous_actions[:] = actions
            return actions, probabilities, outputs, inputs

        return batch, step

    def _read_along(
        self,
        state: PolicyState,
        game: int,
        observations: Observations,
        previous: np.ndarray,
        scores: np.ndarray,
    ) -> Arrays:
        """The encoder's inputs for `[steps, ...]` of one game, with the `previous` actions. It writes in the notes."""
        return self._read(observations, previous, state.notes, np.full(len(previous), game), scores)

    @torch.no_grad()
    def _run_along(
        self, state: PolicyState, game: int, inputs: Arrays, previous: np.ndarray
    ) -> tuple[np.ndarray, Arrays]:
        """The probabilities and the heads' outputs at those steps. It writes in the memory."""
        outputs, state.memory[[game]] = self._forward(inputs, previous[None], state.memory[[game]])
        arrays = {name: output[0].numpy(force=True) for name, output in outputs.items()}
        return self._chooser.probabilities(self._numpy_logits(arrays), self.temperature), arrays

    def _summary(self, state: PolicyState, game: int) -> dict[str, Any]:
        """What to add to the record of a game that has ended."""
        return {}

    # One step, part by part.

    def _typed(self, observations: Observations) -> Arrays:
        try:
            return {
                name: np.ascontiguousarray(observations[name], kind) for name, kind in self._types.items()
            }
        except KeyError:
            lacking = ", ".join(name for name in self._types if name not in observations)
            raise UndercroftError(f"The observation lacks {lacking}, which the encoder reads.") from None

    def _read_step(self, observations: Observations, state: PolicyState, scores: np.ndarray | None) -> Arrays:
        games = np.arange(len(state.waits))
        return self._read(observations, state.previous_actions, state.notes, games, scores)

    def _read(
        self,
        observations: Observations,
        previous_actions: np.ndarray,
        notes: np.ndarray | None,
        games: np.ndarray,
        scores: np.ndarray | None,
    ) -> Arrays:
        """What the encoder is given. It writes in the notes."""
        arrays = self._typed(observations)
        extras = {}
        if self._extra_names:
            extras = self._extra_inputs({**observations, **arrays}, scores)
        if self._reader is not None and notes is not None:
            arrays = self._reader.read(arrays, previous_actions, notes, games)
        return arrays | extras

    def _extra_inputs(self, observations: Observations, scores: np.ndarray | None) -> Arrays:
        offered = dict(observations)
        if self._from_scores:
            if scores is None:
                raise UndercroftError(
                    "This policy needs the game's score so far. Give it `score`, or `scores`."
                )
            from_algorithm = self._agent.algorithm.play_inputs(np.asarray(scores, np.float32))
            offered |= {SCORES: np.asarray(scores, np.int32), **from_algorithm}
        for name in (names := self.network.encoder.extra_inputs):
            if name not in offered:
                giver = "The observation" if name in self._shown else "The algorithm's `play_inputs`"
                raise UndercroftError(f"{giver} lacks {name}, which the encoder reads.")
        return {name: np.ascontiguousarray(offered[name]) for name in names}

    def _outputs(self, inputs: Arrays, state: PolicyState) -> tuple[Arrays, Tensor]:
        """Each head's, `[games, ...]`, and the next memory, by the quickest form that the network has."""
        if self._frozen is not None:
            return self._frozen(inputs), state.memory
        games = len(state.waits)
        previous_actions, memory = state.previous_actions, state.memory
        if games < self._batch_width:
            rows = np.arange(self._batch_width) % games
            inputs = {name: array[rows] for name, array in inputs.items()}
            previous_actions = previous_actions[rows]
            memory = memory[torch.from_numpy(rows)]
        if self._wants_graph and (by_graph := self._by_graph(inputs, previous_actions, memory)):
            outputs, memory = by_graph
        else:
            with torch.no_grad():
                tensors, memory = self._forward(inputs, previous_actions[:, None], memory)
            outputs = {name: tensor[:, 0].numpy(force=True) for name, tensor in tensors.items()}
        if games < self._batch_width:
            return {name: output[:games] for name, output in outputs.items()}, memory[:games]
        return outputs, memory

    def _by_graph(
        self, inputs: Arrays, previous_actions: np.ndarray, memory: Tensor
    ) -> tuple[Arrays, Tensor] | None:
        """The first step is traced. None, then and ever after, if the network does not suit a graph."""
        feed = self._graph_inputs(inputs, previous_actions, memory)
        try:
            if any(len(array) != len(memory) for array in feed.values()):
                raise UntraceableError("its inputs change their shapes")
            self._graph = self._graph or Graph(self.network, [feed])
            outputs, after = self._graph(feed)
        except UntraceableError:
            self._wants_graph = False
            return None
        return outputs, torch.from_numpy(after)

    def _graph_inputs(self, inputs: Arrays, previous_actions: np.ndarray, memory: Tensor) -> Arrays:
        features = self.network.encoder.prepare(dict(inputs))
        return features | {PREVIOUS_ACTIONS: previous_actions, MEMORY: memory.numpy(force=True)}

    def _forward(
        self, inputs: Arrays, previous_actions: np.ndarray, memory: Tensor
    ) -> tuple[Outputs, Tensor]:
        """The outputs, and the next memory. They are `[games, steps, ...]`, as `previous_actions` are."""
        features = self.network.encoder.prepare(dict(inputs))
        tensors = Inputs(
            {name: torch.from_numpy(array).to(memory.device) for name, array in features.items()},
            torch.from_numpy(previous_actions).to(memory.device),
            torch.zeros(previous_actions.shape[:2], dtype=torch.bool),
        )
        return self.network(tensors, memory)

    def _numpy_logits(self, outputs: Arrays) -> np.ndarray:
        if self._playing_head:
            return outputs[self._playing_head]
        device = next(self.network.parameters()).device
        tensors = {name: torch.from_numpy(output[:, None]).to(device) for name, output in outputs.items()}
        with torch.no_grad():
            return self._agent.logits(tensors).numpy(force=True)[:, 0]

    def _choose(
        self, logits: np.ndarray, generators: Generators, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions to send, and their probabilities."""
        probabilities = self._chooser.probabilities(logits, self.temperature)
        if self._random_actions and len(generators):
            probabilities = self._chooser.with_noise(probabilities, self._random_actions, greedy=greedy)
            greedy = False
        chosen = self._chooser.choose(probabilities, generators, greedy=greedy)
        return self._controls.masked(chosen), probabilities


def make_policy(
    agent: Agent, step: int = 0, greedy: bool = False, temperature: float = 1.0, seed: int | None = None
) -> Policy:
    kind = Training.of(agent.game).policy_type() or Policy
    return kind(agent, step, greedy, temperature, seed)


def load_policy(
    run: StrPath,
    *,
    checkpoint: Which = None,
    greedy: bool | None = None,
    sample_temperature: float | None = None,
    seed: int | None = None,
    device: str = "cpu",
    trust_code: bool = False,
    **settings: Any,
) -> Policy:
    """The agent of a run folder or an exported file, or one that comes with the package, such as `builtin:monk`.

    Args:
        checkpoint: The update to load, or `best` by held-out loss or else by score in training; by default, the newest.
        greedy: Play the likeliest action, or sample; by default, as the run was configured.
        sample_temperature: Sample, with the logits divided by this.
        seed: For sampling.
        device: Where the network runs.
        trust_code: Allow running the custom algorithm, encoder or core that is kept with the weights.
        settings: Other values for those of its algorithm's settings that bear on play alone.
    """
    with open_saved(Path(run), checkpoint) as saved:
        weights = saved.weights()
    code = saved.code(trust_code)
    with borrowed_generator():  # building draws random weights, which is not the caller's affair
        agent = build_agent(with_play_settings(saved.spec, code, settings), code)
    reader = agent.network.encoder.reader
    if saved.model and saved.model.reader != (reader.name if reader else None):
        raise UndercroftError(
            f"{run} learned from the reader {saved.model.reader}, and its encoder now has {reader and reader.name}."
        )
    agent.network.match_gains(weights)
    try:
        agent.network.load_state_dict(weights)
    except RuntimeError as error:
        raise DamagedError(
            f"The weights of {saved.weights_path} do not fit the network that its settings describe."
        ) from error
    agent.network.to(choose_device(device))
    greedy, temperature = agent.config.way_of_playing(greedy, sample_temperature)
    return make_policy(agent, saved.step, greedy, temperature, seed)
