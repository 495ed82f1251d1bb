import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{name},{task},{seed},{mean + rng.normal():.3f}"
        for name, mean in {"best_one": 50.1, "tied": 50, "weak": 10}.items()
        for task in ("a", "b")
        for seed in range(5)
    ]
    (tmp_path / "results.csv").write_text("\n".join(["algorithm,task,seed,score", *rows]))
    return tmp_path / "results.csv"


def test_the_table_has_the_chosen_columns_and_order_with_ties_in_bold(table, tmp_path):
    undercroft.make_report(table, tmp_path / "report", columns=["gap", "IQM"], gap_to=100, order=["weak"])
    latex = (tmp_path / "report/tables/paper.tex").read_text()
    header, *rows = (line for line in latex.splitlines() if " & " in line)
    assert header == r"Algorithm & Optimality gap to 100 & IQM \\"
    assert [(row.split(" & ")[0], row.count(r"\textbf")) for row in rows] == [
        ("weak", 0),
        (r"best\_one", 2),
        ("tied", 2),
    ]
    assert r"95\% intervals" in latex
    assert "Protocol: 2 tasks; training seeds: 5;" in latex
    by_task = (tmp_path / "report/tables/paper_by_task.md").read_text().splitlines()
    assert [cell.strip().startswith("**") for cell in by_task[2].split("|")[2:-1]] == [False, True, True]


def test_an_unknown_column_is_named(table, tmp_path):
    with pytest.raises(UndercroftError, match=r"Unknown column 'maen'\. Did you mean 'mean'"):
        undercroft.make_report(table, tmp_path / "report", columns=["maen"])
