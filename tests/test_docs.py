import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import undercroft
from undercroft import cli
from undercroft.cli import parsing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = {
    page.name: found
    for page in PAGES
    if (found := re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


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
    assert "bc" in (tmp_path / "report/index.html").read_text()


def test_the_specs_in_the_docs_are_what_they_say(tmp_path):
    spec, staged = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.S)
    (tmp_path / "spec.yaml").write_text(spec)
    runs = undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]
    assert sum(run["name"].startswith("val-dwa-law/") for run in runs) == 3 * (1 + 2)
    (tmp_path / "spec.yaml").write_text(staged)
    runs = undercroft.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)["runs"]
    names = {run["name"].removeprefix("mon-hum-neu/").split("-seed")[0] for run in runs}
    assert names == {"bc", "bc-then-ppo", "bc-then-iql"}


class Parsed(Exception):
    pass


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_other_commands_parse(page, monkeypatch):
    def parse_only(*arguments, parse=parsing.tyro.cli, **keywords):
        parse(*arguments, **keywords)
        raise Parsed

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(parsing.tyro, "cli", parse_only)
    monkeypatch.setattr(
        "undercroft.training.configure.game_of", lambda p: "minecraft" if "sandbox" in p.name else "nethack"
    )
    for line in re.findall(
        r"^    (?:\S+=\S+ )?undercroft (.*)", page.read_text().replace("mine.py", "bc"), re.M
    ):
        with pytest.raises(Parsed):
            cli.main(shlex.split(line, comments=True))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
