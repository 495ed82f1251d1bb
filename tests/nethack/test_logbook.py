from contextlib import closing
from functools import partial

import numpy as np
import pytest
from nethack_screens import ROOM, digests, read_by, route, screen

from undercroft.nethack import LogbookReader, NetHackChallenge
from undercroft.nethack.encoders.logbook import book, features, items, routes
from undercroft.nethack.encoders.text import TOKENS, phrase, word
from undercroft.nethack.fields import ACTION_OF_KEY, INVENTORY, KEYS, OBSERVATIONS

READER = LogbookReader(mirror=True, inventory=False)
read = partial(read_by, READER)


def play(keys, character="mon-hum-neu", seed=0):
    """The real game, read with its inventory."""
    with closing(NetHackChallenge(character=character, observation_keys=OBSERVATIONS + INVENTORY)) as env:
        steps = [(None, env.reset(seed=seed)[0])]
        steps += [(bytes([key]), env.step(ACTION_OF_KEY[key])[0]) for key in keys]
    return read_by(LogbookReader(mirror=False, inventory=True), *steps)


def kinds(notes, letter):
    return [book.KIND[glyph] for glyph in notes["glyphs"][notes["shown"] // 16 == ord(letter)]]


def listing(*entries):
    lines = dict(enumerate(entries, start=2)) | {23: "--More--".ljust(80)}
    return b"M", screen("", "All monsters currently shown on the map:", lines=lines, cursor=(23, 8))


def choice(fields, key):
    place = fields["keys"][ACTION_OF_KEY[ord(key)]] >> features.ROLE_BITS & (1 << features.CHOICE_BITS) - 1
    return fields["choices"][place - 1].tolist() if place else None


def vain_tries(codes):
    return {chr(KEYS[action]): tries for action, tries in enumerate(codes >> features.TRIES_SHIFT) if tries}


def roles(fields):
    return {
        chr(KEYS[action]): code % 2**features.ROLE_BITS for action, code in enumerate(fields["keys"]) if code
    }


@pytest.mark.parametrize(
    ("inventory", "name", "released"),
    [
        (True, "logbook-1", ["08888f31b980", "33deec32be21"]),
        (False, "logbook-tty-1", ["e8a0134bd66c", "f4f9ea39328e"]),
    ],
)
def test_a_taped_game_has_the_features_that_stored_networks_learned_from(inventory, name, released):
    reader = LogbookReader(mirror=True, inventory=inventory)
    assert (reader.name, digests(reader)) == (name, released)


def test_a_feature_is_found_by_its_name():
    names = list(READER.feature_names["facts"])
    _, fields = read((None, screen()))
    values = dict(zip(names, (fields["facts"] - TOKENS) % 32, strict=False))
    assert (values["mode"], values["depth"], values["hit_points"]) == (book.COMMAND, 1, 9)
    assert (values["distance_to_new_item"], values["distance_to_trap"]) == (features.log_scale(1), 0)
    assert list(READER.feature_names) == [field.name for field in READER.fields]


@pytest.mark.parametrize(
    ("text", "noun", "qualifier", "state", "weight"),
    [
        ("2 newt corpses.  The jackal bites!", "corpse", "newt", 0, 110),
        ("3 uncursed potions of healing", "potion", "healing", items.SAFE, 60),
        ("a cursed +0 crude dagger (weapon in hand)", "dagger", "crude", items.CURSED | items.WIELDED, 10),
        ("a scroll labeled FOOBIE BLETCH (for sale, 80 zorkmids).", "scroll", "a", items.PRICED, 6),
        ("an orcish ring mail.--More--", "mail", "ring", 0, 280),
        ("a small glob of gray ooze", "corpse", "ooze", 0, 55),
    ],
)
def test_an_item_is_known_by_its_noun(text, noun, qualifier, state, weight):
    item = np.zeros(book.ITEM_FACTS, np.int16)
    items.read_item(phrase(text.ljust(80)).copy(), item)
    assert item.tolist() == [word(noun), word(qualifier), state, weight, 0]


def test_the_real_inventory_is_counted_and_tells_a_prompts_letters_apart():
    notes, fields = play(b"e")
    assert (notes["foods"], notes["cures"], notes["missiles"], notes["wielded"]) == (4, 1, 0, 0)
    assert 200 < notes["load"] < notes["capacity"]
    offered = [chr(key) for key in np.flatnonzero(notes["pack"][:, book.CLASS] == 7)]
    assert len({tuple(choice(fields, letter)) for letter in offered}) == 4
    assert choice(fields, "a") is None


def test_the_real_list_of_monsters_tells_a_knight_that_the_pony_is_tame():
    assert kinds(play(b"", "kni-hum-law")[0], "u") == [book.MONSTER]
    notes, _ = play(b"/M ", "kni-hum-law")
    assert (kinds(notes, "u"), notes["strangers"]) == ([book.TAME], book.NO_STRANGER)


def test_friends_are_followed_and_what_the_list_leaves_out_is_a_statue():
    steps = [(None, screen("\n.G.@..G.F"))]
    assert read(*steps)[0]["strangers"] == book.STRANGER
    steps += [listing("   <2,2>  G  peaceful gnome", "   <7,2>  G  gnome")]
    notes, _ = read(*steps, (b" ", screen("\n..G@.G..F")))
    assert (kinds(notes, "G"), kinds(notes, "F")) == ([book.PEACEFUL, book.MONSTER], [book.ITEM])
    assert (route(notes, routes.FOE), route(notes, routes.FRIEND)) == ((2, "l"), (0, ""))
    assert kinds(read(*steps, (b" ", screen("\n..G@.G..F", "The gnome hits!")))[0], "G") == [book.MONSTER] * 2


def test_a_shopkeeper_who_steps_beside_where_the_hero_was_stays_peaceful():
    steps = [(None, screen("\n..@..@", cursor=(3, 2))), listing("   <6,2>  @  peaceful Asidonhopo")]
    steps += [
        (b" ", screen("\n..@..@", cursor=(3, 2))),
        (b"h", screen("\n.@.@..", status="T:11", cursor=(3, 1))),
    ]
    assert kinds(read(*steps)[0], "@")[1] == book.PEACEFUL


def test_routes_go_round_traps_and_floating_eyes():
    shown = screen("\n.....\n@^.e>\n.....")
    shown["tty_colors"][shown["tty_chars"] == ord("e")] = 4
    notes, _ = read((None, shown))
    assert (route(notes, routes.STAIRS_DOWN), route(notes, routes.TRAP)) == ((4, "un"), (1, "l"))
    assert (route(notes, routes.PASSIVE), route(notes, routes.FOE)) == ((3, "un"), (-1, ""))


@pytest.mark.parametrize(
    ("writing", "kind"),
    [
        ("Elbereth", book.ELBERETH),
        ("Elbe?eth", book.OTHER_WRITING),
        ("ad aerarium", book.VAULT_SIGN),
        ("d ?erar?un", book.VAULT_SIGN),
    ],
)
def test_writing_belongs_to_the_cell_that_the_hero_has_come_to(writing, kind):
    more = screen("\n---\n.@.", f'You read: "{writing}".--More--', "T:11")
    more["tty_cursor"][:] = 0, 21 + len(writing)
    steps = [(None, screen("\n---\n@..")), (b"l", more), (b" ", screen("\n---\n.@.", status="T:11"))]
    notes, _ = read(*steps)
    assert (notes["writing"], notes["forbidden"][notes["hero"] - book.WIDTH]) == (
        kind,
        kind == book.VAULT_SIGN,
    )
    assert read(*steps, (b"l", screen("\n---\n..@", status="T:12")))[0]["writing"] == book.NO_WRITING


def freshness(*steps):
    notes = np.array([read(*steps)[0]], book.NOTES)
    return items.corpse_at_hand(notes[0])[1]


@pytest.mark.parametrize(
    ("name", "turn", "expected"),
    [
        ("jackal", 14, items.FRESH),
        ("jackal", 60, items.AGEING),
        ("jackal", 90, items.STALE),
        ("newt", 14, items.STALE),
        ("lichen", 900, items.FRESH),
    ],
)
def test_a_corpse_is_as_old_as_the_kill_of_its_name(name, turn, expected):
    steps = [(None, screen("\n.@d.")), (b"l", screen("\n.@%.", "You kill the jackal!", "T:11"))]
    assert (
        freshness(*steps, (b"l", screen("\n..@.", f"You see here a {name} corpse.", f"T:{turn}"))) == expected
    )


def test_an_old_corpse_is_not_made_fresh_by_a_kill_on_top_of_it_or_beside_it():
    seen = "You see here a jackal corpse."
    old = [(None, screen("\n..@.", seen)), (b"h", screen("\n.@d.", status="T:500"))]
    killed = (b"l", screen("\n.@%%", "You kill the jackal!", "T:501"))
    assert freshness(*old, killed, (b"l", screen("\n..@%", seen, "T:502"))) == items.STALE
    assert freshness(*old, killed, (b"l", screen("\n..%@", seen, "T:503"))) == items.DOUBTFUL


def test_without_the_inventory_a_letter_is_known_by_what_was_picked_up():
    def asked(picked):
        prompt = screen(message="What do you want to eat? [gh or ?*]", cursor=(0, 36))
        return read((None, screen()), (b",", screen(message=picked)), (b"e", prompt))[1]

    first, second = asked("g - an apple.  h - a newt corpse."), asked("g - a newt corpse.")
    assert choice(first, "h") == choice(second, "g") != choice(first, "g")


def test_a_level_is_remembered_only_on_coming_back_by_the_stairs_that_left_it():
    def below(depth, picture, turn):
        return screen(picture, lines={23: f"Dlvl:{depth} $:0 HP:9(14) Pw:5(5) AC:4 Xp:1/0 T:{turn}   "})

    steps = [(None, screen("\n.@")), (b"5", screen("\n.@")), (b"s", screen("\n.@", status="T:15"))]
    steps += [(b">", below(2, "\n@..", 16))]
    notes, _ = read(*steps)
    assert (notes["searches"].sum(), route(notes, routes.STAIRS_UP)) == (0, (0, ""))
    notes, _ = read(*steps, (b"<", below(1, "\n.@", 17)))
    assert (notes["searches"].sum(), notes["deepest"], notes["arrival"]) == (5, 2, book.CAME_UP)
    assert read(*steps, (b"<", below(1, "\n...@", 17)))[0]["searches"].sum() == 0


def test_a_key_counts_as_tried_in_vain_where_it_was_pressed_and_until_time_passes():
    loop = b"w\x1b" * 6
    assert vain_tries(play(loop)[1]["keys"]) == {"w": 3}
    assert vain_tries(play(loop + b"w")[1]["keys"]) == {"\x1b": 3}
    assert vain_tries(play(loop + b"sss")[1]["keys"]) == {}


def test_training_never_sees_the_recorded_key_as_one_tried_in_vain():
    _, fields = play(b"w\x1bd\x1b" * 5)
    batch = {name: array[None, None].copy() for name, array in fields.items()}
    batch["actions"] = np.int16([[ACTION_OF_KEY[ord("w")]]])
    assert vain_tries(fields["keys"]) == {"d": 2, "w": 2}
    assert vain_tries(READER.augment(batch, np.zeros((1, 1), int), None)["keys"][0, 0]) == {"d": 2}


def test_routes_are_shortest_paths_that_take_doors_straight():
    notes, _ = read((None, screen()))
    assert route(notes, routes.NEW_ITEM) == (1, "u")
    assert route(notes, routes.STAIRS_DOWN) == (2, "ln")
    assert route(notes, routes.CLOSED_DOOR) == (2, "n")
    assert route(notes, routes.FOE) == (8, "uln")
    assert route(notes, routes.UNEXPLORED) == (4, "uln")
    assert route(notes, routes.RECENT_KILL) == (-1, "")


def test_prayer_and_hunger_are_remembered_under_a_menu_and_the_level_is_forgotten_on_another():
    menu = screen("", "Pick up what?", lines={23: " " * 60, 4: "(end) "}, cursor=(4, 6))
    steps = [
        (None, screen(status="T:500 Weak")),
        (b"s", screen(status="T:501 Weak")),
        (b"y", screen(message="You begin praying.", status="T:501 Weak")),
        (b",", menu),
    ]
    notes, _ = read(*steps)
    assert (notes["mode"], notes["prayed_at"], notes["hunger"], notes["hunger_since"]) == (
        book.MENU,
        501,
        3,
        500,
    )
    assert (notes["searches"].sum(), route(notes, routes.NEW_ITEM)) == (1, (1, "u"))
    notes, _ = read(*steps, (b" ", screen("\n@.", lines={23: "Dlvl:2 HP:9(14) T:502"})))
    assert (notes["searches"].sum(), notes["prayed_at"]) == (0, 501)


def test_a_pet_is_followed_as_it_moves_and_unmasked_by_its_attack():
    def dogs(*steps):
        for _, shown in steps:
            shown["tty_colors"][shown["tty_chars"] == ord("d")] = 15
        return kinds(read(*steps)[0], "d")

    start = (None, screen("\n.d.@..."))
    assert dogs(start, (b"s", screen("\n..d@..."))) == [book.TAME]
    assert dogs(start, (b"s", screen("\n..d@...", "The dog bites!"))) == [book.MONSTER]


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
        "c": features.FIRST_OFFERED,
        "d": features.OFFERED,
        "e": features.OFFERED,
        "x": features.LAST_OFFERED,
    }
    entries = {2: "  a - a dagger", 3: "  b + 2 rocks", 4: "  c - an elven dagger", 5: "  (end) "}
    _, fields = read((None, screen("", "  Pick up what?", lines=entries, cursor=(5, 8))))
    assert roles(fields) == {"a": features.ENTRY, "b": features.CHOSEN_ENTRY, "c": features.ENTRY}
    assert choice(fields, "a")[0] == choice(fields, "c")[0]
    assert choice(fields, "a")[1] != choice(fields, "c")[1]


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
