import functools
import re
import runpy
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

import undercroft
from undercroft import cli
from undercroft.cli import parsing
from undercroft.game.registry import load_game
from undercroft.runs.agent import BUILT_IN
from undercroft.runs.saved import saved_spec
from undercroft.training import configure

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def by_page(pattern, flags):
    found = {str(page.relative_to(ROOT)): re.findall(pattern, page.read_text(), flags) for page in PAGES}
    return {page: texts for page, texts in found.items() if texts}


EXAMPLES = by_page(r"```python\n(.*?)```", re.S)
COMMANDS = by_page(r"^    (?:\S+=\S+ )?undercroft (.*)", re.M)


@functools.cache
def generated(page):
    return runpy.run_path(ROOT / "docs/generate.py")["on_page_markdown"](page.read_text())


def test_the_patterns_find_the_examples():
    assert (len(EXAMPLES) >= 5, len(COMMANDS) >= 10) == (True, True)


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_python_examples_run(page, tmp_path, monkeypatch, cache, nethack_store, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(nethack_store, "games.store")
    undercroft.export_data(nethack_store, cache / "katakomba/data-mon-hum-neu-any.hdf5", format="katakomba")
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), {})
        assert capsys.readouterr().out


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S))
    for line in re.findall(r"^cat .*?^END$|^[^\n]+", script, re.S | re.M):
        program, *words = shlex.split(line)
        assert (cli.main(words) if program == "undercroft" else subprocess.call(line, shell=True)) == 0, line
    poles = undercroft.read_results(tmp_path / "pole")
    clone, learner = (
        statistics.fmean(r["score"] for r in poles if r["algorithm"] == name) for name in ("bc", "cql")
    )
    assert (clone < 30, learner > 70) == (True, True)
    assert "bc" in (tmp_path / "report/index.html").read_text()


def test_the_specs_in_the_docs_are_what_they_say(tmp_path):
    spec, staged = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/sweeps.md").read_text(), re.S)
    (tmp_path / "spec.yaml").write_text(spec)
    runs = undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]
    assert sum(run["name"].startswith("val-dwa-law/") for run in runs) == 3 * (1 + 2)
    (tmp_path / "spec.yaml").write_text(staged)
    runs = undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]
    names = {run["name"].removeprefix("mon-hum-neu/").split("-seed")[0] for run in runs}
    assert names == {"bc", "bc-then-ppo", "bc-then-iql"}
    (sizes,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/offline-rl.md").read_text(), re.S)
    (tmp_path / "spec.yaml").write_text(sizes)
    assert (
        len(undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]) == 2 * 3 * 3
    )


class Parsed(Exception):
    pass


@pytest.mark.parametrize("page", COMMANDS)
def test_the_other_commands_parse(page, monkeypatch):
    def parse_only(*arguments, parse=parsing.tyro.cli, **keywords):
        parse(*arguments, **keywords)
        raise Parsed

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(parsing.tyro, "cli", parse_only)
    # The flags depend on files that the examples only name.
    game = "minecraft" if "minecraft" in page else "nethack"
    monkeypatch.setattr(
        configure, "game_of", lambda data: load_game("minecraft" if "sandbox" in data.name else game)
    )
    monkeypatch.setattr(configure, "fields_offered", lambda data, game: set())
    monkeypatch.setattr(configure, "saved_spec", lambda init: saved_spec(Path("builtin:monk")))
    for line in COMMANDS[page]:
        with pytest.raises(Parsed):
            cli.main(shlex.split(line.replace("mine.py", "bc"), comments=True))


def test_the_generated_reference_has_every_function_and_setting():
    functions, settings = (generated(ROOT / f"docs/reference/{name}.md") for name in ("api", "settings"))
    assert {"train", "evaluate", "Policy", "Algorithm"} <= set(re.findall(r"^### (\w+)", functions, re.M))
    listed = set(re.findall(r"^\| `(\w+)`", settings, re.M))
    for algorithm in BUILT_IN:
        for game in ("nethack", "minecraft", "CartPole-v1"):
            assert configure.resolve_config(algorithm, None, {"game": game}).settings.keys() <= listed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", generated(page), re.M)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
