"""A trained network, playing every slot in one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from undercroft.data.schema import SCORES, Arrays
from undercroft.game import Game
from undercroft.rollout.policies import Decision, Observation, Sight
from undercroft.rollout.rare_actions import RareActionTally

if TYPE_CHECKING:
    from undercroft.runs.policy import Policy

NETWORK_SLOTS = 32
"""The batch is always this wide, so a game's arithmetic does not depend on what is played beside it."""


class NetworkPolicy:
    def __init__(
        self,
        game: Game,
        policy: "Policy | None" = None,
        slots: int = NETWORK_SLOTS,
        *,
        exact: bool = True,
        **loading: Any,
    ) -> None:
        """Without a `policy`, it is loaded by the arguments in `loading`. If `exact`, it rounds as torch does."""
        # Scripted play does without torch.
        from undercroft.nn.encoder import extras_read_by
        from undercroft.runs.frozen_policy import FrozenPolicy
        from undercroft.runs.policy import load_policy

        self._game = game
        self._slots = slots
        self._tally = RareActionTally(game, slots)
        self._policy = policy or load_policy(**loading)
        self._state = self._policy.initial_state(slots)
        self._generators = [np.random.default_rng(0)] * slots
        seen = {*game.observations, *extras_read_by(self._policy.network.encoder)} - {SCORES}
        shown = [field for field in game.extra_fields if field.name in seen]
        observed = [field for field in game.fields if field.name in game.observations]
        self._batch = {f.name: np.zeros((slots, *f.shape), f.dtype) for f in (*observed, *shown)}
        self._scores = np.zeros(slots)
        tallies = game.feasible_rare_actions(self._batch) is not None
        self._frozen = None if tallies else FrozenPolicy.of(self._policy, slots)

    def begin(self, slot: int, rng: np.random.Generator, env: Any) -> None:
        if self._frozen:
            self._frozen.begin(slot)
        else:
            self._state = self._state.reset([slot])
        self._generators[slot] = rng
        self._tally.clear(slot)

    def step(self, sights: Mapping[int, Sight]) -> Decision:
        if not self._frozen:
            return self._step_every_slot(sights)
        slots = sorted(sights)
        observations = self._stacked([sights[slot].observation for slot in slots])
        generators = [self._generators[slot] for slot in slots]
        return Decision(*self._frozen.decide(observations, np.array(slots), generators))

    def end(self, slot: int) -> dict[str, Any]:
        return {"rare_actions": counts} if (counts := self._tally.of(slot)) else {}

    # For online training, in which the weights change and a game can outlive its worker.

    @property
    def is_compiled(self) -> bool:
        """If so, a call costs little, however few games it is for."""
        return self._frozen is not None

    def refresh(self) -> None:
        """After the network's weights have changed."""
        if self._frozen:
            self._frozen.refresh()

    def memory(self, slot: int) -> np.ndarray:
        return self._state.memory[slot].numpy().copy()

    def read(self, slot: int, observations: Sequence[Observation], previous_actions: np.ndarray) -> None:
        """Bring the reader's notes, and the cue, through steps that were played earlier."""
        if self._game.cue and self._state.cues is not None:
            self._state.cues[slot] = observations[-1][self._game.cue]
        notes = self._frozen.notes if self._frozen else self._state.notes
        if (reader := self._policy.network.encoder.reader) and notes is not None:
            reader.read(
                self._stacked(observations), previous_actions, notes, np.full(len(observations), slot)
            )

    def take_up(self, slot: int, actions: np.ndarray, memory: np.ndarray) -> None:
        """Go on as the player that took these actions would."""
        choices, ticks = divmod(len(actions), self._game.action_repeat)
        self._generators[slot].random((choices + bool(ticks)) * len(self._game.action_heads))
        if self._frozen:
            self._frozen.previous_actions[slot] = actions[-1]
        else:
            assert isinstance(self._state.waits, np.ndarray)
            self._state.waits[slot] = -ticks % self._game.action_repeat
            self._state.previous_actions[slot] = actions[-1]
            self._state.memory[slot].numpy()[...] = memory

    def _stacked(self, seen: Sequence[Observation]) -> Arrays:
        return {
            name: np.array([observation[name] for observation in seen], array.dtype)
            for name, array in self._batch.items()
        }

    def _step_every_slot(self, sights: Mapping[int, Sight]) -> Decision:
        for name, array in self._batch.items():
            for slot, sight in sights.items():
                array[slot] = sight.observation[name]
        for slot, sight in sights.items():
            self._scores[slot] = sight.info["score"]
        playing = np.zeros(self._slots, bool)
        playing[list(sights)] = True
        # So that an empty slot never makes the network run.
        waits = np.where(playing, self._state.waits, self._game.action_repeat)
        actions, outputs, self._state = self._policy.decide(
            self._batch,
            replace(self._state, waits=waits),
            self._generators,
            in_place=True,
            scores=self._scores,
        )
        if not waits.all() and (feasible := self._game.feasible_rare_actions(self._batch)) is not None:
            assert self._state.probabilities is not None
            self._tally.add(self._state.probabilities, feasible & (waits == 0)[:, None])
        return Decision(actions, self._state.probabilities, outputs, self._state.inputs)
