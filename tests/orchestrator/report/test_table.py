import re
import string

import pytest

from orchestrator.report.latex import latex, latex_document
from orchestrator.report.table import Figure, Table, best_in_columns
from tests.orchestrator.report.reading import NASTY, assert_compiles, needs_latex


def test_text_stays_text_in_every_form():
    made = Table("t", "50% of <b>", ["Class", "ECE"], [[name, Figure([1, 2], planned=3)] for name in NASTY])
    assert r"\$\textbackslash{}input\{x\}\_\#\%\&" in latex(made) and "{[}x] & 1.5 $\\pm$ 0.7 (2 of 3)" in latex(made)
    assert r"| a\|b \*c\* |" in made.markdown() and "<script>" not in made.markdown()
    assert "\n'=1+1,1.5," in made.csv()


def test_the_best_of_a_column_is_bold_as_it_is_printed():
    scores = {"a": (0.9, 0.2001, 0.01, 0.03), "b": (0.8, 0.2002, 0.02, 0.03), "c": (0.7, 1.929, 0.03, 0.03)}
    metrics = ("accuracy", "nll", "ece_floor", "ece")
    rows = [[name, *map(Figure.scaled, metrics, values)] for name, values in scores.items()]
    made = Table("t", "Scores.", ["Method", *metrics], best_in_columns(rows))
    assert re.findall(r"textbf\{(.*?)\}", latex(made)) == ["90.0", "0.200", "0.200"] and "& 1.929 &" in latex(made)
    assert "| a | **90.0** | **0.200** | 1.0 | 3.0 |" in made.markdown() and "*" not in made.csv()


def wide_and_long():
    header = ["Method", *(f"class {column}" for column in range(30))]
    return Table("t", "Wide.", header, [[f"row{r}", *(f"{r}x{c}" for c in range(30))] for r in range(70)])


def test_a_large_table_is_continued_with_each_cell_once_beside_its_label():
    lines = [
        line.removesuffix(r" \\").split(" & ") for line in latex(wide_and_long()).splitlines() if line[:3] == "row"
    ]
    cells = [(label, cell) for label, *own in lines for cell in own]
    assert sorted(cells) == sorted((f"row{r}", f"{r}x{c}") for r in range(70) for c in range(30))
    assert max(map(len, lines)) <= 14


@pytest.mark.slow
@needs_latex
def test_any_sign_compiles_anywhere_in_a_table(tmp_path):
    texts = [*NASTY, *string.punctuation, "two\n\nparagraphs"]
    together = " ".join(texts)
    made = Table("t", together, [together, "ECE"], [[text, Figure([1, 2])] for text in texts], notes=texts[:9])
    (tmp_path / "t.tex").write_text(latex(made) + latex(wide_and_long()), "utf-8")
    (tmp_path / "all.tex").write_text(latex_document([made]))
    assert_compiles(tmp_path)
