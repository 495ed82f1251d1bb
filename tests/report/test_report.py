import csv
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from makers import run_python
from matplotlib.lines import Line2D

import undercroft
from undercroft.cli import main
from undercroft.report import figures
from undercroft.report.analysis import Options, analyse
from undercroft.report.detail_figures import loss_figure
from undercroft.report.drawing import Palette
from undercroft.report.inputs import read_inputs
from undercroft.report.results import EvaluationRecord

AWKWARD = ["<script>alert(1)</script>", "=1+1", r"_a $\frac{$ 50% & #|x"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def test_the_json_matches_rliable(real_data, tmp_path, capsys):
    reference = json.loads((real_data / "rliable/reference.json").read_text())
    rows = [
        (name, f"task{task}", run, score)
        for name, scores in reference["scores"].items()
        for (run, task), score in np.ndenumerate(scores)
    ]
    table = write_table(tmp_path / "a.csv", "algorithm task seed score", rows)
    flags = ["--resample", "episodes", "--gap-to", "100", "--json"]
    assert main(["report", str(table), "--out", str(tmp_path / "out"), *flags]) == 0
    found = json.loads(capsys.readouterr().out)

    def assert_close(ours, theirs, grain=0.0):
        assert ours["value"] == pytest.approx(theirs["value"], abs=1e-9)
        noise = 0.08 * (theirs["high"] - theirs["low"]) + grain + 1e-9
        assert (ours["low"], ours["high"]) == pytest.approx((theirs["low"], theirs["high"]), abs=noise)

    for name, aggregates in reference["aggregates"].items():
        for statistic, theirs in aggregates.items():
            assert_close(found["aggregates"][name][statistic], theirs, grain=0.1 / 30)
        for place, threshold in enumerate(reference["profile"]["thresholds"]):
            ours = {
                k: v[found["profile"]["thresholds"].index(threshold)]
                for k, v in found["profile"][name].items()
            }
            assert_close(ours, {k: v[place] for k, v in reference["profile"][name].items()}, grain=1 / 210)
    for pair, theirs in reference["probability_of_improvement"].items():
        assert_close(found["probability_of_improvement"][pair], theirs)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    rows = [
        (name, task, seed, step, rng.integers(100 * step * (1 + strength)), rng.integers(1, 4))
        for strength, name in enumerate(AWKWARD)
        for task in ("mon-hum-neu", "wiz-elf-cha")
        for seed in range(2)
        for step in (1, 2) * 5
    ]
    table = write_table(folder / "a.csv", "algorithm task seed step score depth", rows)
    return folder / "out", undercroft.make_report(table, folder / "out", gap_to=50)


def test_every_figure_and_table_is_written_and_the_page_stands_alone(full):
    out, summary = full
    kinds = [
        f"{scope}-{kind}"
        for scope in ("overall", "base", "extended")
        for kind in ("aggregates", "profiles", "improvement")
    ]
    files = {
        f"{metric}-{kind}.{end}"
        for metric in ("normalized", "depth")
        for kind in (*kinds, "curves")
        for end in ("png", "pdf")
    }
    assert {path.name for path in (out / "figures").iterdir()} == files
    assert {path.name for path in (out / "tables").glob("by_task.*")} == {
        "by_task.csv",
        "by_task.md",
        "by_task.tex",
    }
    page = Page(out / "index.html")
    assert page.tags.count("img") == len(files) / 2
    assert all(link.startswith(("data:image/", "#")) for link in page.links)
    assert "optimality_gap_50" in summary["aggregates"]["=1+1"]
    depth = next(c for c in summary["other_comparisons"] if c["metric"] == "depth")
    assert list(depth["aggregates"]["=1+1"]) == ["median", "iqm", "mean"]


def test_names_stay_text_everywhere(full):
    out, _ = full
    page = Page(out / "index.html")
    assert "script" not in page.tags
    assert set(AWKWARD) <= set(page.text)
    with (out / "tables/protocol.csv").open() as file:
        assert [row["algorithm"] for row in csv.DictReader(file)] == [AWKWARD[0], "'=1+1", AWKWARD[2]]
    assert (
        r"\_a \$\textbackslash{}frac\{\$ 50\% \& \#\textbar{}x &" in (out / "tables/protocol.tex").read_text()
    )
    assert r"| \<script\>alert(1)\</script\> |" in (out / "tables/protocol.md").read_text()


def test_a_new_report_replaces_the_old_and_nothing_else(full, tmp_path):
    out = shutil.copytree(full[0], tmp_path / "out")
    (out / "figures/mine.png").write_text("mine")
    table = write_table(tmp_path / "a.csv", "algorithm task seed score", [("a", "b", 1, 5)])
    summary = undercroft.make_report(table, out)
    assert {str(p.relative_to(out)) for p in out.rglob("*.*")} == {
        *summary["files"],
        "report.json",
        "figures/mine.png",
    }
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(undercroft.UndercroftError, match=r"index\.html exists already"):
        undercroft.make_report(table, tmp_path)
    assert (tmp_path / "index.html").read_text() == "my site"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scores", [(1e30, -1e30, 1e30), (0, 5e-324, 1e-320), (-1e30,) * 3])
def test_the_most_extreme_scores_allowed_give_a_report(tmp_path, scores):
    rows = [("a", "t", seed, score) for seed, score in enumerate(scores)]
    summary = undercroft.make_report(
        write_table(tmp_path / "a.csv", "algorithm task seed score", rows), tmp_path / "out"
    )
    assert summary["aggregates"]["a"]["mean"]["value"] == pytest.approx(np.mean(scores))
    json.dumps(summary, allow_nan=False)


def test_a_page_of_one_task_shows_the_median_game_and_no_empty_section(tmp_path, capsys):
    rows = [("a=1", "t", 0, score) for score in (1, 2, 3, 4, 990)] + [("b", "t", 0, 0.5), ("b", "t", 0, 0.7)]
    table = write_table(tmp_path / "a.csv", "algorithm task seed score", rows)
    naming = ["--rename", "a=1=A", "--order", "b", "--rename", "b=B"]
    assert main(["report", str(table), "--out", str(tmp_path / "out"), *naming, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["aggregates"]
    assert (list(found), found["A"]["median_game"]["value"], found["A"]["median"]["value"]) == (
        ["B", "A"],
        3,
        200,
    )
    header, _, *lines = (tmp_path / "out/tables/aggregates.md").read_text().splitlines()
    assert header == "| Algorithm | Median game | IQM | Mean |"
    assert lines[1].startswith("| A | 3.00 (")
    assert {len(number.partition(".")[2]) for number in re.findall(r"\d[\d,.]*", "".join(lines))} == {2}
    page = Page(tmp_path / "out/index.html")
    assert [link for link in page.links if link.startswith("#")] == ["#metric-1", "#tasks", "#protocol"]
    assert page.tags.count("h2") == 3
    assert "are over games only" in "".join(page.text)


def test_the_depth_profile_is_drawn_in_steps(tmp_path):
    rows = [("a", "t", 0, 1, depth) for depth in (1, 1, 2, 3)]
    table = write_table(tmp_path / "a.csv", "algorithm task seed score depth", rows)
    (comparison,) = analyse(read_inputs(table), "depth", Options()).comparisons
    palette = Palette(["a"])
    lines = figures.profiles(comparison, palette).findobj(Line2D)
    curve = next(line for line in lines if line.get_color() == palette.look("a")["color"])
    moves = np.diff(curve.get_xydata(), axis=0)
    assert (moves[::2, 1] == 0).all()
    assert (moves[1::2, 0] == 0).all()
    assert moves[1::2, 1] / moves[:, 1].sum() == pytest.approx([0.5, 0.25, 0.25])


def test_each_runs_losses_are_drawn(tmp_path):
    def run(name, losses):
        return EvaluationRecord(tmp_path, name, "0", 1, [], losses=losses)

    long = [(step, 1000 / step) for step in range(1, 1001)]
    groups = {
        "bc": [run("bc", {"training": long, "held-out": [(1, 3), (9, 2)]}), run("bc", {"training": long})],
        "random": [run("random", {})],
    }
    (axes,) = loss_figure(groups, Palette(list(groups))).axes
    training, held_out = (collection.get_segments() for collection in axes.collections)
    assert (axes.get_title(), len(training), held_out[0].tolist()) == ("bc", 2, [[1, 3], [9, 2]])
    assert training[0].mean(0) == pytest.approx(np.mean(long, axis=0))
    assert loss_figure({"random": groups["random"]}, Palette([])) is None


def test_help_loads_nothing_slow():
    script = """
import contextlib, io, sys
from undercroft.cli import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main(["report", "--help"])
print(sorted({"torch", "numba", "matplotlib"} & sys.modules.keys()))
"""
    assert run_python(script) == "[]\n"
