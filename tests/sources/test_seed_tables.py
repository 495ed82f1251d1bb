import pytest

from undercroft import UndercroftError
from undercroft.data.conversion import ImportPlan, Recording
from undercroft.data.schema import Episode
from undercroft.data.seed_tables import with_seeds
from undercroft.data.writer import EncodedEpisode


def seeds_and_notices(table, rows, names=("a",)):
    def convert(_):
        return EncodedEpisode(table, Episode(1, True, "death", {}, "", ())), []

    table.write_text(f"recording;seed\n{rows}", encoding="utf-8")
    plan = with_seeds(ImportPlan((), [Recording(name, 1, convert) for name in names], []), table)
    return [game.convert(None)[0].episode.metadata.get("seed") for game in plan.recordings], plan.notices


@pytest.mark.parametrize(
    ("cell", "seed"),
    [
        *((cell, 1234567) for cell in ("1234567.0", "1234567,000", "1,234,567", "1.234.567", "1 234 567")),
        ("1,234", 1234),
        ("0.0", 0),
        ("18446744073709551615", 2**64 - 1),
    ],
)
def test_a_seed_as_a_spreadsheet_or_pandas_saves_it(tmp_path, cell, seed):
    assert seeds_and_notices(tmp_path / "seeds.csv", f"a;{cell}") == ([seed], [])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1.23457E+18", "rounded"),
        ("9007199254740992.0", "rounded"),
        ("1,000", "decimals or thousands"),
        ("1.5", "plain digits"),
        ("1,234.567", "plain digits"),
        ("18446744073709551616", "too large"),
    ],
)
def test_a_seed_that_is_not_exact_is_refused(tmp_path, cell, cause):
    with pytest.raises(UndercroftError, match=f"row 2.*{cause}"):
        seeds_and_notices(tmp_path / "seeds.csv", f"a;{cell}")


def test_names_match_however_their_accents_are_composed_and_a_blank_seed_is_none(tmp_path):
    found = seeds_and_notices(tmp_path / "seeds.csv", "m\u00fcller/a;7\nb;", ["mu\u0308ller/a", "b"])
    assert found == ([7, None], [("b", "has no seed in seeds.csv")])
