"""The notebook must go on giving old runs what they learned from."""

from nethack_screens import digests, read_by, screen

from undercroft.nethack import NotebookReader

READER = NotebookReader(mirror=True)


def test_a_taped_game_has_the_features_that_stored_networks_learned_from():
    assert (READER.name, digests(READER)) == ("notebook-4", ["96c263607a83", "ae1bbb9817a7"])


def test_the_thread_is_withheld_only_after_a_long_time_in_one_turn():
    stuck = [(b"p", screen(message="You don't have that object.--More--", cursor=(0, 35)))]
    assert [(read_by(READER, *stuck * times)[1]["thread"] >= 0).any() for times in (30, 50)] == [True, False]
