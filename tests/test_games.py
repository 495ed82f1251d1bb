"""What a game must have, and what it may offer. The toy game has only what the first release's manual asked for."""

import pytest
from toy_game import Toy

import undercroft
import undercroft.minecraft
import undercroft.nethack
from undercroft import UndercroftError
from undercroft.game import Benchmark, Drawing, Game, Outcomes
from undercroft.game.registry import load_game


def test_a_game_has_about_a_dozen_members():
    assert len({name for name in (*dir(Game), *Game.__annotations__) if name[0] != "_"}) <= 14


def test_a_game_offers_a_part_by_defining_any_of_its_members():
    class Scored(Toy):
        clock = "turns"

        def reference_score(self, task):
            return len(task)

    game = Scored()
    assert (Benchmark.of(game).reference_score("chain"), Benchmark.of(game).category("chain")) == (5, None)
    assert (Outcomes.of(game).clock, Outcomes.of(Toy()).clock) == ("turns", None)
    with pytest.raises(UndercroftError, match="The game toy cannot be drawn"):
        Drawing.of(game).draw({})
    assert Drawing.of(load_game("nethack")) is load_game("nethack")


@pytest.mark.parametrize("package", [undercroft, undercroft.nethack, undercroft.minecraft])
def test_completion_lists_the_public_names_and_each_loads(package):
    assert set(package.__all__) <= set(dir(package))
    assert len([getattr(package, name) for name in package.__all__]) > 5
