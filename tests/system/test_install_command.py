import re
import tomllib
from pathlib import Path

from undercroft.errors import install_command

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_every_hint_names_this_distribution_and_one_of_its_extras():
    assert install_command("video") == f"pip install '{PROJECT['name']}[video]'"
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    named = re.findall(
        r"""install_command\(["'](\w+)|import_optional\(\s*"[^"]+",\s*"[^"]+",\s*"(\w+)""", source
    )
    extras = {"".join(pair) for pair in named}
    assert {"video", "cluster", "autoascend"} <= extras <= PROJECT["optional-dependencies"].keys()


def test_no_page_installs_the_other_project_of_our_name():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    assert not [page for page in pages if re.search(r"install '?undercroft(?!-rl)", page.read_text())]
