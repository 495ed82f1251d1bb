"""Sample Factory's APPO on a run's own games, reader and network. `online_speed.py` starts it."""

import json
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.algo.utils.context import global_model_factory
from sample_factory.algo.utils.tensor_dict import TensorDict
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import ActorCritic
from sample_factory.model.encoder import Encoder
from sample_factory.train import make_runner

import undercroft
from undercroft.nethack import NetHackChallenge, NotebookReader
from undercroft.nethack.fields import OBSERVATIONS
from undercroft.nn.network import Inputs

set_data = TensorDict._set_data_func


def set_scalars_too(self, target, index, value):
    """Sample Factory 2.1.1 puts arrays of one number into scalar places, which NumPy now refuses."""
    is_scalar = isinstance(target, np.ndarray) and np.ndim(target[index]) == 0
    set_data(self, target, index, np.reshape(value, ()) if is_scalar else value)


TensorDict._set_data_func = set_scalars_too


class NotedGame(gymnasium.Wrapper):
    def __init__(self, name, cfg, env_config, render_mode=None):
        limit = cfg.game_steps
        super().__init__(
            NetHackChallenge(character="mon-hum-neu", observation_keys=OBSERVATIONS, max_episode_steps=limit)
        )
        self.reader = NotebookReader(mirror=False)
        boxes = {f.name: gymnasium.spaces.Box(-1, 2**15 - 1, f.shape, np.int16) for f in self.reader.fields}
        self.observation_space = gymnasium.spaces.Dict(boxes)

    def reset(self, **options):
        self.notes = np.zeros(1, self.reader.state_type)
        return self.noted(self.env.reset()[0], -1), {}

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(int(action))
        return self.noted(observation, int(action)), reward, terminated, truncated, {}

    def noted(self, observation, action):
        batch = {name: array[None] for name, array in observation.items()}
        features = self.reader.read(batch, np.array([action]), self.notes, np.zeros(1, np.int64))
        return {name: array[0] for name, array in features.items()}


class SameNetwork(ActorCritic):
    def __init__(self, cfg, observation_space, action_space):
        super().__init__(observation_space, action_space, cfg)
        self.encoders = [Encoder(cfg)]
        self.network = undercroft.load_policy(cfg.start_from, device="cpu").network.requires_grad_()
        self.network.heads["value"] = torch.nn.Linear(self.network.head_inputs, 1)
        self.as_distribution = self.get_action_parameterization(1)
        self.as_distribution.distribution_linear = torch.nn.Identity()

    def device_for_input_tensor(self, name):
        return torch.device("cpu")

    def type_for_input_tensor(self, name):
        return torch.int16

    def forward_head(self, observations):
        features = {name: tensor.short() for name, tensor in observations.items()}
        steps = len(features["keys"])
        inputs = Inputs(features, torch.full((steps, 1), -1), torch.zeros(steps, 1, dtype=torch.bool))
        outputs, _ = self.network.eval()(inputs, self.network.initial_state(steps))
        return torch.cat((outputs["value"], outputs["policy"]), -1)[:, 0]

    def forward_core(self, outputs, states):
        return outputs, states

    def forward_tail(self, outputs, values_only, sample_actions):
        result = TensorDict(values=outputs[:, 0])
        if not values_only:
            result["action_logits"], self.last_action_distribution = self.as_distribution(outputs[:, 1:])
            self._maybe_sample_actions(sample_actions, result)
        return result

    def forward(self, observations, states, values_only=False):
        result = self.forward_tail(self.forward_head(observations), values_only, sample_actions=True)
        result["new_rnn_states"] = states
        return result


class Stopwatch(AlgoObserver):
    def __init__(self):
        self.marks = {}

    def on_training_step(self, runner, iteration):
        self.marks.setdefault(runner.env_steps.get(0, 0), time.perf_counter())


def main(out, *arguments):
    register_env("noted", NotedGame)
    global_model_factory().register_actor_critic_factory(SameNetwork)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--env=noted", f"--train_dir={folder}", "--device=cpu", "--use_rnn=False", *arguments]
        flags += [
            "--normalize_input=False",
            "--decorrelate_envs_on_one_worker=False",
            "--save_every_sec=9999",
        ]
        parser, _ = parse_sf_args(flags)
        parser.add_argument("--start_from")
        parser.add_argument("--game_steps", type=int)
        _, runner = make_runner(parse_full_cfg(parser, flags))
        runner.register_observer(stopwatch := Stopwatch())
        runner.init()
        runner.run()
    Path(out).write_text(json.dumps([mark for mark in stopwatch.marks.items() if mark[0]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
