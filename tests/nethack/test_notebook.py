from functools import partial

import numpy as np
import pytest
import torch
from makers import make_agent, make_agent_source
from nethack_screens import ROOM, read_by, route, screen

from undercroft.nethack.encoders.notebook import book, keys, routes
from undercroft.nethack.encoders.notebook.reader import NotebookReader
from undercroft.nethack.keys import ACTION_OF_KEY, KEYS

READER = NotebookReader(mirror=True)
read = partial(read_by, READER)


def roles(fields):
    return {chr(KEYS[action]): code % keys.ROLES for action, code in enumerate(fields["keys"]) if code}


def test_routes_are_shortest_paths_that_take_doors_straight():
    notes, _ = read((None, screen()))
    assert route(notes, routes.NEW_ITEM) == (1, "u")
    assert route(notes, routes.STAIRS_DOWN) == (2, "ln")
    assert route(notes, routes.CLOSED_DOOR) == (2, "n")
    assert route(notes, routes.MONSTER) == (8, "uln")
    assert route(notes, routes.UNEXPLORED) == (4, "uln")
    assert route(notes, routes.RECENT_KILL) == (-1, "")


def test_a_corpse_is_fresh_only_where_its_kill_was_seen():
    fight, after = "\n.@d%", "\n.@%%"
    steps = [(None, screen(fight)), (b"l", screen(after, "You kill the jackal!", "T:11"))]
    steps += [(b"l", screen("\n..@%", "You see here a jackal corpse.", "T:14"))]
    notes, _ = read(*steps)
    assert routes.age(notes, notes["killed"][notes["hero"]]) == 3
    assert notes["victims"][notes["hero"]] == notes["corpse"] != 0
    notes, _ = read(*steps, (b"l", screen("\n..%@", "You see here a jackal corpse.", "T:15")))
    assert notes["killed"][notes["hero"]] == 0


def test_prayer_and_hunger_are_remembered_under_a_menu_and_the_level_is_forgotten_on_another():
    menu = screen("", "Pick up what?", lines={23: " " * 60, 4: "(end) "}, cursor=(4, 6))
    steps = [
        (None, screen(status="T:500 Weak")),
        (b"s", screen(status="T:501 Weak")),
        (b"y", screen(message="You begin praying.", status="T:501 Weak")),
        (b",", menu),
    ]
    notes, _ = read(*steps)
    assert (notes["mode"], notes["prayed"], notes["hunger"], notes["hunger_since"]) == (
        book.MENU,
        501,
        3,
        500,
    )
    assert (notes["searches"].sum(), route(notes, routes.NEW_ITEM)) == (1, (1, "u"))
    notes, _ = read(*steps, (b" ", screen("\n@.", lines={23: "Dlvl:2 HP:9(14) T:502"})))
    assert (notes["searches"].sum(), notes["prayed"]) == (0, 501)


def test_a_pet_is_followed_as_it_moves_and_unmasked_by_its_attack():
    def kinds(*steps):
        for _, shown in steps:
            shown["tty_colors"][shown["tty_chars"] == ord("d")] = 15
        notes, _ = read(*steps)
        return [book.KIND[glyph] for glyph in notes["glyphs"][notes["shown"] // 16 == ord("d")]]

    start = (None, screen("\n.d.@..."))
    assert kinds(start, (b"s", screen("\n..d@..."))) == [book.TAME]
    assert kinds(start, (b"s", screen("\n..d@...", "The dog bites!"))) == [book.MONSTER]


def test_the_hero_stays_put_while_the_cursor_points_elsewhere():
    before, _ = read((None, screen()))
    notes, _ = read(
        (None, screen()), (b";", screen(message="Pick an object.")), (b"l", screen(cursor=(5, 3)))
    )
    assert (notes["mode"], notes["hero"], np.count_nonzero(notes["visited"])) == (
        book.POINTING,
        before["hero"],
        1,
    )


@pytest.mark.parametrize("split", range(1, 8))
def test_a_more_that_wraps_is_still_one(split):
    lines = {1: "--More--"[:split].rjust(80), 2: "--More--"[split:].ljust(20)}
    assert (
        read((None, screen(message="A long line", lines=lines, cursor=(2, 8 - split))))[0]["mode"]
        == book.MORE
    )


def test_keys_get_their_roles_from_prompts_and_menus():
    _, fields = read((None, screen(message="What do you want to throw? [$c-ex or ?*]", cursor=(0, 41))))
    assert roles(fields) == {
        "c": keys.FIRST_OFFERED,
        "d": keys.OFFERED,
        "e": keys.OFFERED,
        "x": keys.LAST_OFFERED,
    }
    entries = {2: "  a - a dagger", 3: "  b + 2 rocks", 4: "  c - an elven dagger", 5: "  (end) "}
    _, fields = read((None, screen("", "  Pick up what?", lines=entries, cursor=(5, 8))))
    assert roles(fields) == {"a": keys.ENTRY, "b": keys.CHOSEN_ENTRY, "c": keys.ENTRY}
    assert fields["keys"][ACTION_OF_KEY[ord("a")]] == fields["keys"][ACTION_OF_KEY[ord("c")]]


def test_the_thread_is_withheld_only_after_a_long_time_in_one_turn():
    stuck = [(b"p", screen(message="You don't have that object.--More--", cursor=(0, 35)))]
    assert [(read(*stuck * times)[1]["thread"] >= 0).any() for times in (30, 50)] == [True, False]


def test_augmenting_gives_what_the_turned_map_would_and_leaves_letters_alone():
    def turned(change):
        rows = np.array([list(row.ljust(11)) for row in ROOM.strip("\n").replace("|", "-").split("\n")])
        return "\n" + "\n".join(" " + "".join(row) for row in change(rows))

    _, plain = read((None, screen(turned(lambda rows: rows))))
    _, asked = read((None, screen(message="Eat it? [ynq]", cursor=(0, 14))))
    batch = {name: np.stack((plain[name], asked[name]))[:, None] for name in plain}
    batch["actions"] = np.int16(
        [[ACTION_OF_KEY[ord("u")]], [ACTION_OF_KEY[ord("y")]]]
    )  # toward the food; yes
    for variant in range(8):
        _, expected = read(
            (None, screen(turned(lambda rows, v=variant: np.rot90(rows.T if v >= 4 else rows, v))))
        )
        found = READER.augment(batch, np.full((2, 1), variant), np.random.default_rng(0))
        middle = np.s_[:, 1:6, 1:6]  # the edge of the screen does not turn with the picture
        np.testing.assert_array_equal(
            *(c.reshape(1, 7, 7)[middle] for c in (found["crop"][0], expected["crop"]))
        )
        np.testing.assert_array_equal(found["directions"][0, 0, :, :5], expected["directions"][:, :5])
        direction = book.DIRECTION_OF_ACTION[found["actions"][0, 0]]
        assert expected["directions"][direction, 0] == plain["directions"][1, 0]
        assert found["actions"][1, 0] == batch["actions"][1, 0]


def test_a_row_keeps_one_symmetry_until_its_memory_is_cleared(nethack_store):
    agent = make_agent("cql", batch_size=16, seq_len=3, jump_chance=0.3)
    source = make_agent_source(agent, nethack_store)
    samples = [next(source) for _ in range(6)]
    for before, after in zip(samples, samples[1:], strict=False):  # noqa: RUF007
        last, first = (
            s.observations["crop"].view(16, 4, -1)[:, step] for s, step in ((before, -1), (after, 0))
        )
        kept = ~after.is_first[:, 0]
        assert kept.any()
        assert torch.equal(last[kept], first[kept])
