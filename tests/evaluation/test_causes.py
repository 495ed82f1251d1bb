"""Why games ended, and the tapes that a run keeps of its evaluations."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import undercroft
from undercroft.cli import main
from undercroft.cli.printing import print_evaluation
from undercroft.data.tape import Tape, read_tape, write_tape
from undercroft.data.tapes import find_tapes
from undercroft.evaluation import evaluate
from undercroft.evaluation.output import Journal
from undercroft.game import Outcomes
from undercroft.game.parts import varied
from undercroft.game.registry import load_game
from undercroft.nethack.env import NetHackChallenge
from undercroft.nethack.fields import ACTION_OF_KEY
from undercroft.nethack.measures import progression
from undercroft.play.driver import Assignment, LiveEpisode, RolloutSpec
from undercroft.runs.folder import RunFolder

NETHACK = load_game("nethack")


def actions_of(keys):
    return ACTION_OF_KEY[list(keys)]


def played(env, seed, actions, game=NETHACK, task="mon-hum-neu"):
    episode = LiveEpisode(RolloutSpec(game, None, 1, taped=True), env, Assignment(0, task, seed))
    over = any(episode.step(action) for action in actions)
    return episode.finish(None if over else "out of keys")


def test_a_hero_who_never_eats_dies_of_it_in_nethacks_words_and_the_next_game_does_not_inherit_that():
    with closing(NETHACK.make_env("mon-hum-neu")) as env:
        waiting = (played(env, seed, actions_of(b"\x1b20s" * 3000)) for seed in range(30))
        starved = next(game for game in waiting if "while" in game.result["cause"])
        stuck = played(env, 3, actions_of(b"\x1b" * 2000))
        quitter = played(env, 3, actions_of(b"s\xf1y"))
    assert NETHACK.cause_parts(starved.result["cause"])[1] == "while fainted"
    assert starved.tape.metadata["death"] == starved.result["cause"]
    assert [stuck.result[key] for key in ("cause", "idle_steps", "max_depth")] == ["no progress", 1000, 1]
    assert "death" not in stuck.tape.metadata
    assert quitter.result["cause"] == "quit"


def test_the_greatest_depth_outlasts_a_climb_even_in_a_game_that_is_cut():
    def level(env, depth):
        for key in b"\x16%d\r\x1b\x1b" % depth:  # wizard mode's level teleport
            env.nethack.step(key)

    with closing(NetHackChallenge(character="mon-hum-neu", wizard=True)) as env:
        episode = LiveEpisode(RolloutSpec(NETHACK, None, 1, taped=True), env, Assignment(0, "mon-hum-neu", 1))
        level(env, 5)
        level(env, 2)
        episode.step(ACTION_OF_KEY[27])
        _, result, tape = episode.finish("enough")
    assert [result[key] for key in ("depth", "max_depth", "progression", "cause")] == [2, 5, 2.65, "cut"]
    assert (tape.metadata["deathlev"], tape.metadata["maxlvl"]) == (2, 5)


def test_progression_is_the_better_of_depth_and_experience():
    assert [progression(1, 1), progression(12, 3), progression(2, 10)] == [0, 20.61, 17.91]
    assert [progression(53, 1), progression(50, 30, ascended=True)] == [80.68, 100]


def test_letters_that_are_typed_as_text_or_name_an_item_are_not_commands():
    keys = b"#terrain\rE-Elbereth\rwe_>.ee>\xf0n\xf0y#pray\ryey"
    assert NETHACK.count_behaviour(actions_of(keys)) == {"eat": 2, "pray": 2, "descend": 1}
    assert NETHACK.count_behaviour(np.array([-1])) == {"eat": 0, "pray": 0, "descend": 0}


def test_the_teachers_meals_by_its_keys_are_those_that_its_screens_show():
    taped = find_tapes(Path("builtin")).tape.episodes[0].cut(6000)
    spans = NETHACK.replayer().replay(
        taped.task, taped.seed, taped.setup, taped.actions(), NETHACK.fields[:1]
    )
    lines = [screen[0].tobytes() for span in spans for screen in span.arrays["tty_chars"]]
    asked = [b"want to eat" in line or b"; eat " in line for line in lines]
    meals = np.count_nonzero(np.diff(np.array(asked, int)) == 1)
    assert meals > 3
    assert NETHACK.count_behaviour(taped.actions())["eat"] == pytest.approx(meals, abs=2)


def test_a_sandbox_game_says_where_it_got_stuck(sandbox_store):
    with undercroft.open_dataset(sandbox_store) as dataset:
        facts = dataset.metadata(0)
    assert facts["last_milestone"] in facts["reached"].split()
    assert facts["cause"] == f"out of time after {facts['last_milestone'].replace('_', ' ')}"
    final = Outcomes.of(load_game("minecraft")).final_results
    assert final(None, {"end": "diamond", "milestones": ["diamond", "log"]}) == {"last_milestone": "diamond"}
    assert final(None, {"end": "step_limit", "milestones": []})["cause"] == "out of time before any milestone"


def test_a_game_that_was_drawn_only_when_its_player_looked_still_has_a_tape_that_replays(tmp_path):
    game = load_game("minecraft")
    game = varied(game, observe_every=3)
    actions = np.random.default_rng(0).integers(game.action_sizes, size=(140, len(game.action_sizes)))
    with closing(game.make_env("sandbox")) as env:
        taped = played(env, 1, actions, game, "sandbox").tape
    write_tape(tmp_path / "a.tape", Tape("minecraft", "", (), [taped]))
    write_tape(tmp_path / "b.tape", Tape("minecraft", "", (), [replace(taped, seed=2)]))
    assert undercroft.verify_store(tmp_path / "a.tape") == 2
    with pytest.raises(undercroft.UndercroftError, match="departs"):
        undercroft.verify_store(tmp_path / "b.tape")


def test_eval_prints_the_commonest_causes(capsys):
    main(["eval", "random", "--episodes", "2", "--workers", "1", "--json"])
    document = json.loads(capsys.readouterr().out)
    assert sum(document["causes"].values()) == 2
    assert document["mean_max_depth"] >= 1

    causes = ["killed by a newt while fainted", "killed by a fox while fainted"]
    episodes = [game | {"cause": cause} for game, cause in zip(document["episodes"], causes, strict=True)]
    print_evaluation(undercroft.Evaluation("nethack", "x", "eval", None, 0, {}, episodes, 0, 0))
    assert "causes 2 while fainted 1 killed by a newt 1" in " ".join(capsys.readouterr().out.split())


def test_an_evaluations_tape_goes_wherever_its_record_goes(recall_run, tmp_path):
    path = shutil.copytree(recall_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    run = RunFolder(path)
    result = undercroft.evaluate(path, episodes=3, workers=1)
    (record,) = run.read_evaluations()
    tape = path / record["tape"]
    assert result.tape == record["tape"]
    assert [e.seed for e in read_tape(tape).episodes] == [game["seed"] for game in result.episodes]
    assert undercroft.verify_store(tape) == 3

    run.rewind(0)
    assert sorted(file.suffix for file in run.superseded.iterdir()) == [".json", ".tape"]
    assert not tape.exists()
    run.reinstate_evaluations(result.step, result.weights)
    assert tape.exists()
    assert not any(run.superseded.iterdir())

    run.write_evaluation(result.to_json() | {"purpose": "training"}, read_tape(tape))
    run.write_evaluation(result.to_json())
    run.rewind(0)
    assert not list(path.rglob("*.tape"))


def test_an_evaluation_goes_on_from_a_journal_that_has_no_causes_or_tapes(nethack_run, tmp_path, monkeypatch):
    path = shutil.copytree(nethack_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))

    class Older(Journal):
        def add(self, game):
            known = ("task", "seed", "score", *NETHACK.metrics, "steps", "end")
            super().add(game._replace(result={key: game.result[key] for key in known}, tape=None))
            raise KeyboardInterrupt

    monkeypatch.setattr(evaluate, "Journal", Older)
    with pytest.raises(KeyboardInterrupt):
        undercroft.evaluate(path, episodes=2, max_steps=20, workers=1)
    monkeypatch.setattr(evaluate, "Journal", Journal)
    result = undercroft.evaluate(path, episodes=2, max_steps=20, workers=1)
    assert sorted("cause" in game for game in result.episodes) == [False, True]
    assert (result.to_json()["causes"], result.means()["mean_max_depth"]) == ({"step limit": 2}, None)
    assert len(read_tape(path / result.tape).episodes) == 1
    assert undercroft.watch(path, tmp_path / "end.gif", worst=True, last=3) == 3
