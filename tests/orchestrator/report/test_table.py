import string

import pytest

from orchestrator.report.table import Figure, Table, latex_document
from tests.orchestrator.report.reading import NASTY, assert_compiles, needs_latex


def test_text_stays_text_in_every_form():
    made = Table("t", "50% of <b>", ["Class", "ECE"], [[name, Figure([1, 2], planned=3)] for name in NASTY])
    assert r"\$\textbackslash{}input\{x\}\_\#\%\&" in made.latex() and "{[}x] & 1.5 $\\pm$ 0.7 (2 of 3)" in made.latex()
    assert r"| a\|b \*c\* |" in made.markdown() and "<script>" not in made.markdown()
    assert "\n'=1+1,1.5," in made.csv()


@pytest.mark.slow
@needs_latex
def test_any_sign_compiles_anywhere_in_a_table(tmp_path):
    texts = [*NASTY, *string.punctuation, "two\n\nparagraphs"]
    together = " ".join(texts)
    made = Table("t", together, [together, "ECE"], [[text, Figure([1, 2])] for text in texts], notes=texts[:9])
    (tmp_path / "t.tex").write_text(made.latex(), "utf-8")
    (tmp_path / "all.tex").write_text(latex_document([made]))
    assert_compiles(tmp_path)
