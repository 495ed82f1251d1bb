"""Starting, or resuming, a run."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError
from undercroft.nn.generator import borrowed_generator
from undercroft.nn.network import Network
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint
from undercroft.runs.code import keep_modules
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.provenance import record_provenance
from undercroft.sources.importing import Characters
from undercroft.system.files import StrPath
from undercroft.system.progress import say, silenced
from undercroft.training import loggers
from undercroft.training.budget import Budget
from undercroft.training.learner import Learner
from undercroft.training.loop import Loop
from undercroft.training.memory import allocation_failures_explained
from undercroft.training.on_policy import OnPolicyLearner
from undercroft.training.preparing import Prepared, prepare
from undercroft.training.process_group import ProcessGroup, process_group
from undercroft.training.recipe import Recipe, make_recipe
from undercroft.training.starting import as_begun, keep_starting_play, require_same_result
from undercroft.training.transforms import make_source
from undercroft.training.validation import measure_held_out


@dataclass(frozen=True)
class TrainResult:
    run: Path
    step: int
    seconds: float
    """Training time, over all resumes."""
    metrics: dict[str, float]
    """The last value of everything in metrics.jsonl."""


@borrowed_generator()
def train(
    algorithm: StrPath,
    *,
    out: StrPath | None = None,
    data: StrPath | None = None,
    character: Characters = None,
    game: str | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    init: StrPath | None = None,
    init_from: StrPath | None = None,
    **settings: Any,
) -> TrainResult:
    """Train an agent into a run folder. The same call again resumes it.

    It leaves the caller's generators as they were. Calls in several threads take turns.

    Args:
        algorithm: `bc`, `cql`, `iql`, `awac`, `rem`, `ppo`, or a .py file with an algorithm, encoder or core.
        out: The run folder; by default, one under `runs/` named for the run.
        data: A store, `builtin`, or anything that `import_data` reads; by default, the published data of the tasks.
            `ppo` needs none.
        character: Train on, and play, only these tasks.
        game: By default, the data's.
        preset: `small`, `paper`, or for NetHack `large`. By default `small`, or `paper` with a `config`.
        config: A YAML file of settings, such as Katakomba's config.yaml.
        init: A run folder, an exported policy, `builtin:monk` or `builtin:all`, whose shape and weights it takes.
        init_from: The same for the weights alone: the settings must give a network that they fit.
        settings: Changes to the preset and the config, named as the flags of `undercroft train` are.
    """
    choices = {"out": out, "data": data, "character": character, "game": game, "preset": preset}
    settings |= {} if init is None else {"init": init}
    recipe = make_recipe(algorithm, config, settings | choices | {"init_from": init_from})
    with (
        process_group(recipe.configs.common.device) as group,
        ExitStack() as stack,
        allocation_failures_explained(),
    ):
        run, recipe = RunFolder(recipe.out), _with_tools_checked(recipe)
        run.require_run_or_empty()
        recipe = as_begun(run, recipe)
        ready = prepare(run, recipe, group, stack)
        ready.agent.require_logits()
        keep_starting_play(ready.agent)
        group.led(lambda: _claim(run, ready.agent.spec, recipe, stack))
        budget = _train(run, ready, group, stack)
        metrics = group.led(
            lambda: {k: v for record in run.read_metrics() for k, v in record.items() if "/" in k}
        )
    return TrainResult(run.path, budget.step, budget.seconds, metrics)


def _train(run: RunFolder, ready: Prepared, group: ProcessGroup, stack: ExitStack) -> Budget:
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
        source = plan.source(live, data)
    else:
        assert data is not None
        source = make_source(data, config.train_seed, rows=group.rows(config.batch_size))
    measure = partial(measure_held_out, learner, held_out) if held_out else None
    loop = Loop(run, agent, learner, source, budget, group, measure, live)
    if not budget.spent:
        group.led(lambda: record_provenance(run, budget.step, group.device))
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


def _claim(run: RunFolder, spec: RunSpec, recipe: Recipe, stack: ExitStack) -> None:
    stack.enter_context(run.claimed())
    require_same_result(run, spec, recipe)  # again, as another process may have trained here meanwhile
    if not checkpoint_steps(run):
        keep_modules(run, spec, recipe.code)
    run.write_spec(spec, recipe.code)


def _with_tools_checked(recipe: Recipe) -> Recipe:
    """Better now than at the first evaluation. Games that only the preset asks for can be done without."""
    config = recipe.configs.common
    loggers.require_installed(config.log)
    try:
        if config.eval_every and config.eval_episodes:
            recipe.game.env_protocol()
    except UndercroftError as error:
        if config.eval_every != recipe.game.presets[recipe.preset].get("eval_every"):
            raise UndercroftError(f"{error}; or train without evaluation, by eval_every 0.") from error
        say(f"No games will be played during training. {error}")
        return replace(recipe, configs=recipe.configs._replace(common=replace(config, eval_every=0)))
    return recipe
