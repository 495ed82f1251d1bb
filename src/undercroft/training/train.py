"""Starting, or resuming, a run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.data.importing import Characters
from undercroft.errors import UndercroftError, require
from undercroft.game import Variants
from undercroft.game.registry import GameOptions
from undercroft.nn.device import borrowed_generator
from undercroft.nn.network import Network
from undercroft.runs.agent import build_agent
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint
from undercroft.runs.documents import RunSpec
from undercroft.runs.folder import RunFolder, keep_modules
from undercroft.system.files import StrPath
from undercroft.system.progress import say, silenced
from undercroft.training.budget import Budget
from undercroft.training.configure import RunConfig, resolve_config
from undercroft.training.learner import Learner
from undercroft.training.loggers import require_installed
from undercroft.training.loop import Loop, measure_held_out
from undercroft.training.metrics_log import record_provenance
from undercroft.training.on_policy import OnPolicyLearner
from undercroft.training.preparing import Prepared, prepare
from undercroft.training.process_group import ProcessGroup, process_group
from undercroft.training.sources import make_source

_BRIEF_UPDATES = 250
"""A longer run that starts from a policy is always scored, so that a loss shows."""
_BRIEF_MINUTES = 10
_FAILED_ALLOCATION = re.compile("can't allocate memory|out of memory|size calculation overflowed")


@dataclass(frozen=True)
class TrainResult:
    run: Path
    step: int
    seconds: float
    """Training time, over all resumes."""
    metrics: dict[str, float]
    """The last value of everything in metrics.jsonl."""
    settings: dict[str, Any]
    """Every setting, as it was resolved."""
    origins: dict[str, str]
    """Where each value came from, such as `preset` or `flag`."""


@borrowed_generator()
def train(
    algorithm: StrPath,
    *,
    out: StrPath | None = None,
    data: StrPath | Sequence[StrPath] | None = None,
    character: Characters = None,
    game: Any = None,
    game_options: GameOptions = None,
    preset: str | None = None,
    config: StrPath | None = None,
    init: StrPath | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train an agent into a run folder. If the folder has a checkpoint, the run resumes with its saved settings.

    It leaves the caller's random generators as they were. Calls in several threads take turns.

    Args:
        algorithm: `bc`, `fbc`, `cql`, `iql`, `awac`, `rem`, `ppo`, or a .py file with an algorithm, encoder or core.
        out: The run folder; by default, one under `runs/` named for the run.
        data: A store, `builtin`, a Minari dataset, or anything else that `import_data` reads; by default, the
            published data of the tasks. `ppo` needs none. Several are mixed, as `data_weights` says.
        character: Train on, and play, only these tasks.
        game: `nethack`, `minecraft`, `crafter`, a Gymnasium id such as `CartPole-v1` or `module:ID`, or a .py file
            with a function that makes an environment. By default, the data's.
        game_options: Keyword arguments of that environment, or of that function.
        preset: `small`, `paper`, or for NetHack `large`. By default `small`, or `paper` with a `config`.
        config: A YAML file of settings, such as Katakomba's config.yaml.
        init: A run folder, an exported policy, `builtin:monk` or `builtin:all`, whose shape and weights it takes.
        dry_run: Only resolve and check the settings. Nothing is downloaded or written.
        settings: Changes to the preset and the config, named as the flags of `undercroft train` are.
    """
    choices = {"out": out, "data": data, "character": character, "game": game, "preset": preset, "init": init}
    resolved = resolve_config(algorithm, config, settings | choices | {"game_options": game_options})
    run = RunFolder(resolved.out)
    run.require_run_or_empty()
    require_installed(resolved.groups.common.log)
    _mention_idle_settings(resolved)
    if notice := Variants.of(resolved.game).notice:
        say(notice)
    described = dict(resolved.settings), dict(resolved.origins)
    if dry_run:
        with _out_of_memory_explained():
            build_agent(resolved.outline(), resolved.code).require_logits()
        return TrainResult(run.path, 0, 0.0, {}, *described)

    with (
        process_group(resolved.groups.common.device) as group,
        ExitStack() as stack,
        _out_of_memory_explained(),
    ):
        evaluates = _can_evaluate(resolved)
        ready = prepare(resolved, group, stack)
        group.on_rank_zero(lambda: _claim(run, ready.agent.spec, resolved, stack))
        budget = _train(run, ready, group, stack, evaluates)
        metrics = group.on_rank_zero(
            lambda: {k: v for record in run.read_metrics() for k, v in record.items() if "/" in k}
        )
        if resolved.on_policy and "train/loss" not in metrics:
            say(
                "The critic's warm-up took all of the time, so the policy has not changed. Allow more minutes."
            )
    return TrainResult(run.path, budget.step, budget.seconds, metrics, *described)


def _train(run: RunFolder, ready: Prepared, group: ProcessGroup, stack: ExitStack, evaluates: bool) -> Budget:
    agent, data, held_out, plan = ready
    config = agent.config
    _settle_gains(run, agent.network)
    budget = Budget(config, data.epoch_steps if data else 0, config.batch_steps, agent.online.env_steps)
    shares = data.action_shares if data else None
    learner = (
        OnPolicyLearner(agent, group, budget, shares) if agent.on_policy else Learner(agent, group, shares)
    )
    live = None
    if plan and learner.playing:
        stack.enter_context(plan.leaving_cores_to_workers())
        live = plan.live_games(learner.playing)
        source = plan.source(live, data, learner)
    else:
        assert data is not None
        source = make_source(data, config.train_seed, rows=group.rows(config.batch_size))
    measure = partial(measure_held_out, learner, held_out) if held_out else None
    loop = Loop(run, agent, learner, source, budget, group, measure, live, evaluates)
    if not budget.spent:
        group.on_rank_zero(lambda: record_provenance(run, budget.step, group.device))
        say(_announcement(run, ready, group))
    loop.run()
    return budget


def _settle_gains(run: RunFolder, network: Network) -> None:
    """Which heads get the encoder's action scores. It must be known before the optimiser is made."""
    if network.encoder.scores_actions and checkpoint_steps(run):
        with silenced(True):  # the loop says which checkpoints are damaged
            network.match_gains(find_checkpoint(run).weights())
        return
    for name in network.scorable_heads:
        if name not in network.gains:
            say(
                f"The head {name} takes more than the features, so it is not given the encoder's action scores."
            )


def _announcement(run: RunFolder, ready: Prepared, group: ProcessGroup) -> str:
    agent, data, held_out, plan = ready
    size = sum(parameter.numel() for parameter in agent.network.parameters())
    where = f"{group.size} processes on {group.device.type}" if group.size > 1 else group.device
    sources = [f"its own play, {plan.games} games at a time"] if plan else []
    if data:
        unused = len(held_out.dataset) if held_out else 0
        sources.append(f"{len(data.dataset)} games of {data.dataset.steps:,} steps in all; {unused} held out")
    return (
        f"Training {agent.spec.algorithm} ({size:,} parameters, {where}) into {run.path}, "
        f"on {', and on '.join(sources)}."
    )


def _claim(run: RunFolder, spec: RunSpec, config: RunConfig, stack: ExitStack) -> None:
    stack.enter_context(run.claimed())
    if config.begun is None:
        require(not checkpoint_steps(run), f"Another process has trained in {run.path} meanwhile. Try again.")
        keep_modules(run, spec, config.code)
    run.write_spec(spec, config.code)


def _can_evaluate(config: RunConfig) -> bool:
    """Better now than at the first evaluation. Games that the user did not ask for can be done without."""
    if config.on_policy and _is_brief(config) and not {"eval_every", "eval_episodes"} & set(config.given):
        return False  # scoring its first and last weights would take longer than the run
    try:
        if config.groups.common.evaluates:
            config.game.env_protocol()
    except UndercroftError as error:
        if "eval_every" in config.given:
            raise UndercroftError(f"{error}; or train without evaluation, by eval_every 0.") from error
        say(f"No games will be played during training. {error}")
        return False
    return True


def _is_brief(config: RunConfig) -> bool:
    """Whether the run will end soon, and before its first periodic evaluation."""
    common = config.groups.common
    updates = min(common.eval_every, _BRIEF_UPDATES) if config.init else common.eval_every
    limits = [
        (common.update_steps, updates),
        (config.groups.online.env_steps, updates * common.batch_steps),
        (common.max_minutes, _BRIEF_MINUTES),
    ]
    return any(limit is not None and limit < period for limit, period in limits)


def _mention_idle_settings(config: RunConfig) -> None:
    """No setting changes another, so one can be given that this run does not read."""
    sampler = config.groups.common.sampler
    readers = {"buffer_readers": "replay", "open_clips": "clips"}
    if not config.games_in_play:
        readers["buffer_size"] = "replay"
    for name, reader in readers.items():
        if config.origins[name] == "flag" and sampler != reader and not config.begun:
            say(f"{name} has no effect with the sampler {sampler}. It is for --sampler {reader}.")


@contextmanager
def _out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _FAILED_ALLOCATION.search(str(error)):
            raise
        raise UndercroftError(
            "Training ran out of memory. Lower batch_size, seq_len, buffer_size or the network's sizes."
        ) from error
