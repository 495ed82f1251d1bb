"""Write the three Minari datasets of `gym_peers.py`. It needs minigrid and popgym."""

import importlib
from collections import deque

import gymnasium
import minari
import numpy as np
from gymnasium.wrappers import FlattenObservation

FIRST_SEED = 1_000_000
_TURN_LEFT, _TURN_RIGHT, _FORWARD, _PICK_UP, _TOGGLE = 0, 1, 2, 3, 5
_HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def cartpole(env, rng):
    """One game in ten is played well. The rest mind only the pole's angle."""
    weights = [0.1, 0.5, 10, 2] if rng.random() < 0.1 else [0, 0, 1, 0]
    return lambda observation: int(observation @ weights > 0)


def door_key(env, rng):
    """It sees the whole grid, and takes the shortest way."""
    world = env.unwrapped

    def act(observation):
        door = next(thing for thing in world.grid.grid if thing and thing.type == "door")
        goal = "goal" if door.is_open else "door" if world.carrying else "key"
        start = (*map(int, world.agent_pos), int(world.agent_dir))
        waiting, met = deque([(start, None)]), {start}
        while waiting:
            (x, y, heading), first = waiting.popleft()
            ahead = x + _HEADINGS[heading][0], y + _HEADINGS[heading][1]
            thing = world.grid.get(*ahead)
            if thing and thing.type == goal:
                return {"goal": _FORWARD, "door": _TOGGLE, "key": _PICK_UP}[goal] if first is None else first
            moves = {_TURN_LEFT: (x, y, (heading - 1) % 4), _TURN_RIGHT: (x, y, (heading + 1) % 4)}
            if thing is None or thing.can_overlap():
                moves[_FORWARD] = (*ahead, heading)
            for action, state in moves.items():
                if state not in met:
                    met.add(state)
                    waiting.append((state, action if first is None else first))
        return _TURN_LEFT

    return act


def repeat_previous(env, rng):
    """The answer is the card of three steps ago."""
    cards = deque(maxlen=env.unwrapped.k)

    def act(observation):
        cards.append(int(observation.argmax()))
        return cards[0]

    return act


def make_env(name):
    """Observations are flat vectors, which every library takes."""
    if name == "cartpole":
        return gymnasium.make("CartPole-v1")
    if name == "minigrid":
        view = importlib.import_module("minigrid.wrappers").ImgObsWrapper
        return FlattenObservation(view(gymnasium.make("MiniGrid-DoorKey-6x6-v0")))
    return FlattenObservation(gymnasium.make("popgym:popgym-RepeatPreviousEasy-v0"))


SCRIPTS = {"cartpole": cartpole, "minigrid": door_key, "popgym": repeat_previous}
EPISODES = 300
RANDOM_SHARE = 0.2


def write(name):
    """Returns the dataset's mean score."""
    env = minari.DataCollector(make_env(name), record_infos=False)
    rng = np.random.default_rng(0)
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=FIRST_SEED + episode)
        act, is_over = SCRIPTS[name](env, rng), False
        while not is_over:
            action = act(observation)
            if rng.random() < RANDOM_SHARE:
                action = int(rng.integers(env.action_space.n))
            observation, _, terminated, truncated, _ = env.step(action)
            is_over = terminated or truncated
    dataset = env.create_dataset(
        f"benchmark/{name}-v0", algorithm_name="a script", description=SCRIPTS[name].__doc__
    )
    return float(np.mean([episode.rewards.sum() for episode in dataset]))
