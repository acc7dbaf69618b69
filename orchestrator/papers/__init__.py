"""The Peacock and MDCA papers: their experiments, and their tables and plots for one sweep or several."""
