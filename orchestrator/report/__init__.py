"""What a person reads: the terminal's text, ``report.html``, ``tables/``, ``results.csv`` and ``summary.json``."""
