"""A trained agent, ready to play in anyone's loop."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from undercroft.data.schema import SCORES, Arrays
from undercroft.errors import DamagedError, UndercroftError
from undercroft.nn.device import choose_device
from undercroft.nn.generator import borrowed_generator
from undercroft.nn.network import Inputs, Outputs
from undercroft.runs.agent import Agent, build_agent, with_play_settings
from undercroft.runs.checkpoints import Which
from undercroft.runs.choosing import Chooser
from undercroft.runs.controls import Controls
from undercroft.runs.policy_file import write_policy_file
from undercroft.runs.saved import open_saved
from undercroft.system.files import StrPath


@dataclass(frozen=True)
class PolicyState:
    """What a policy carries from one step to the next, for each of a batch of games."""

    memory: Tensor
    previous_actions: np.ndarray
    probabilities: np.ndarray | None = None
    """[games, actions]: the distribution behind the last action."""
    waits: np.ndarray | int = 0
    """[games]: in a game that repeats actions, the steps left before the agent chooses again.
    A whole repeat or more marks a place with no game in it."""
    notes: np.ndarray | None = None
    """[games]: what the encoder's reader remembers, if it has one."""
    inputs: Arrays | None = None
    """What the encoder was given at the last step, if the network ran."""
    cues: np.ndarray | None = None
    """The game's cue at the last step, if the agent reacts to it."""

    def reset(self, games: Sequence[int] | np.ndarray) -> "PolicyState":
        """The state with those games (indices, or a mask) back at their beginning."""
        mask = np.zeros(len(self.memory), bool)
        mask[games] = True
        previous = self.previous_actions.copy()
        previous[mask] = -1
        memory = self.memory.masked_fill(torch.from_numpy(mask).to(self.memory.device)[:, None], 0)
        notes = _copied(self.notes)
        if notes is not None:
            notes.view(np.uint8).reshape(len(notes), -1)[mask] = 0
        waits = np.where(mask, 0, self.waits)
        return PolicyState(memory, previous, self.probabilities, waits, notes, cues=self.cues)

    def after(self, actions: np.ndarray) -> "PolicyState":
        """For a loop of your own over `Policy.logits`: the state that it gave, once these actions are taken."""
        return replace(self, previous_actions=np.asarray(actions))


class PolicyStep(NamedTuple):
    actions: np.ndarray
    outputs: Outputs
    """Of every head, `[games, ...]`. It is empty at a step in which every game merely repeats an action."""
    state: PolicyState


def _copied(notes: np.ndarray | None) -> np.ndarray | None:
    # Or NumPy goes field by field.
    return None if notes is None else notes.view(np.uint8).copy().view(notes.dtype)


class Policy:
    """Get one from `undercroft.load_policy`. `network` is an ordinary torch module."""

    def __init__(self, agent: Agent, step: int, greedy: bool, temperature: float, seed: int | None) -> None:
        self.network = agent.network.eval()
        self.step, self.greedy, self.temperature = step, greedy, temperature
        self._agent, self._rng = agent, np.random.default_rng(seed)
        self._controls = Controls(agent.game)
        self._chooser = Chooser(agent.game.action_sizes, step)
        self._reader = agent.network.encoder.reader
        game, extra = agent.game, agent.network.encoder.extra_inputs
        self._types = {field.name: field.dtype for field in game.fields if field.name in game.observations}
        read = self._reader.extra_observations if self._reader else ()
        self._types |= {field.name: field.dtype for field in game.extra_fields if field.name in read}
        self._shown = [
            field.name for field in game.extra_fields if field.name in extra and field.name != SCORES
        ]
        self._from_scores = [name for name in extra if name not in (*self._shown, *self._types)]
        self._remembers = bool(self._reader or agent.network.core.state_size)
        self._cue = next((f for f in game.fields if f.name == game.cue and agent.steps.react), None)

    def initial_state(self, games: int = 1) -> PolicyState:
        heads = len(self.network.action_sizes)
        previous = np.full((games,) if heads == 1 else (games, heads), -1)
        notes = None if self._reader is None else np.zeros(games, self._reader.state_type)
        cues = None if self._cue is None else np.zeros((games, *self._cue.shape), self._cue.dtype)
        return PolicyState(self.network.initial_state(games), previous, notes=notes, cues=cues)

    def act(
        self, observation: Mapping[str, Any], state: PolicyState | None = None, *, score: float | None = None
    ) -> tuple[Any, PolicyState]:
        """The action for one observation, and the state for the next. Pass no state at a game's start.

        Call it at every step. In a game that repeats actions, it does the repeating. `score` is the game's so far,
        which only a policy that aims at a return needs.
        """
        names = [name for name in (*self._types, *self._shown) if name in observation]
        batch = {name: np.asarray(observation[name])[None] for name in names}
        scores = None if score is None else np.array([score])
        actions, state = self.act_batch(batch, state or self.initial_state(), scores=scores)
        return actions[0] if actions.ndim > 1 else int(actions[0]), state

    def act_batch(
        self,
        observations: Mapping[str, np.ndarray],
        state: PolicyState,
        generators: Sequence[np.random.Generator] | None = None,
        *,
        in_place: bool = False,
        scores: np.ndarray | None = None,
    ) -> tuple[np.ndarray, PolicyState]:
        """The same for `[games, ...]` observations. `generators` gives each game its own random numbers.

        `in_place` is quicker, and uses up `state`.
        """
        actions, _, state = self.decide(observations, state, generators, in_place=in_place, scores=scores)
        return actions, state

    def decide(
        self,
        observations: Mapping[str, np.ndarray],
        state: PolicyState,
        generators: Sequence[np.random.Generator] | None = None,
        *,
        in_place: bool = False,
        scores: np.ndarray | None = None,
    ) -> PolicyStep:
        """As `act_batch`, with the outputs of every head as well: `actions, outputs, state`."""
        state = state if in_place else replace(state, notes=_copied(state.notes))
        choosing = np.zeros(len(state.previous_actions), int) == state.waits
        waits = np.where(choosing, self._agent.game.action_repeat, state.waits) - 1
        cues, cued = self._cues(observations, state)
        reacting = cued & ~choosing
        actions = self._controls.held(state.previous_actions)
        memory = state.memory
        probabilities = state.probabilities
        outputs: Outputs = {}
        inputs = None
        # A memory must see every step, as it did in training.
        if self._remembers or choosing.any() or reacting.any():
            with torch.no_grad():
                inputs = self._read(observations, state, scores)
                outputs, memory = self._think(inputs, state)
                logits = self._agent.logits(outputs)[:, 0].cpu().numpy()
            fresh = self._chooser.probabilities(logits[choosing], self.temperature)
            rngs = list(itertools.compress(generators or itertools.repeat(self._rng), choosing))
            actions[choosing] = self._controls.masked(self._chooser.choose(fresh, rngs, greedy=self.greedy))
            probabilities = (
                np.zeros(logits.shape, np.float32) if probabilities is None else probabilities.copy()
            )
            probabilities[choosing] = fresh
            if reacting.any():  # it draws nothing, so a game's random numbers follow from its length alone
                fresh = self._chooser.probabilities(logits[reacting], self.temperature)
                actions[reacting] = self._controls.masked(self._chooser.choose(fresh, (), greedy=True))
                probabilities[reacting] = fresh
        after = PolicyState(memory, actions, probabilities, waits, state.notes, inputs, cues)
        return PolicyStep(actions, {name: output[:, 0] for name, output in outputs.items()}, after)

    def logits(
        self, observations: Mapping[str, np.ndarray], state: PolicyState, *, scores: np.ndarray | None = None
    ) -> tuple[Tensor, PolicyState]:
        """One differentiable step: the logits `[games, actions]`, and the next state.

        Give that state the actions taken, by its `after`.
        """
        state = replace(state, notes=_copied(state.notes))
        outputs, memory = self._think(self._read(observations, state, scores), state)
        return self._agent.logits(outputs)[:, 0], replace(state, memory=memory)

    def save(self, path: StrPath) -> None:
        """Write it, with its weights and its way of playing as they are now, as one safetensors file."""
        agent = self._agent
        way = {"greedy": self.greedy, "sample_temperature": self.temperature}
        spec = replace(agent.spec, settings=agent.spec.settings | way)
        code = next((file.parent for file in agent.code.values()), None)
        write_policy_file(Path(path), self.network.state_dict(), self.step, spec, agent.model_card(), code)

    def _cues(
        self, observations: Mapping[str, np.ndarray], state: PolicyState
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Each game's cue, and whether it has changed."""
        games = len(state.previous_actions)
        if self._cue is None or state.cues is None:
            return None, np.zeros(games, bool)
        self._require(observations)
        cues = np.array(observations[self._cue.name])
        return cues, (cues != state.cues).reshape(games, -1).any(-1)

    def _require(self, observations: Mapping[str, np.ndarray]) -> None:
        if lacking := [name for name in self._types if name not in observations]:
            raise UndercroftError(f"The observation lacks {', '.join(lacking)}, which the encoder reads.")

    def _read(
        self, observations: Mapping[str, np.ndarray], state: PolicyState, scores: np.ndarray | None
    ) -> Arrays:
        """What the encoder is given. It writes in the state's notes."""
        self._require(observations)
        arrays = {name: np.ascontiguousarray(observations[name], kind) for name, kind in self._types.items()}
        games = len(state.previous_actions)
        extras = (
            self._extra_inputs({**observations, **arrays}, scores)
            if self.network.encoder.extra_inputs
            else {}
        )
        if self._reader is not None and state.notes is not None:
            in_play = np.where(np.less(state.waits, self._agent.game.action_repeat), np.arange(games), -1)
            arrays = self._reader.read(arrays, state.previous_actions, state.notes, in_play)
        return arrays | extras

    def _think(self, arrays: Arrays, state: PolicyState) -> tuple[Outputs, Tensor]:
        """The outputs, `[games, 1, ...]`, and the next memory."""
        device, games = state.memory.device, len(state.previous_actions)
        features = self.network.encoder.prepare(dict(arrays))
        inputs = Inputs(
            {name: torch.from_numpy(array).to(device) for name, array in features.items()},
            torch.from_numpy(state.previous_actions[:, None]).to(device),
            torch.from_numpy(np.zeros((games, 1), bool)),
        )
        return self.network(inputs, state.memory)

    def _extra_inputs(self, observations: Mapping[str, np.ndarray], scores: np.ndarray | None) -> Arrays:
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
        checkpoint: The update to load, or `best` for the lowest held-out loss; by default, the newest.
        greedy: Play the likeliest action, or sample; by default, as the run was configured.
        seed: For sampling.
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
    return Policy(agent, saved.step, greedy, temperature, seed)
