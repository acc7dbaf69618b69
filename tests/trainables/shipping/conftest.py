import pytest


@pytest.fixture
def _without_figures(monkeypatch):
    """`calibrate` saves a page with its bundle, and rendering its figures takes longer than all the rest."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
