import re
import shutil
from pathlib import Path

import pytest

import undercroft

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
