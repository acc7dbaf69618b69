"""``report.html`` and ``tables/``, made from the records and the saved predictions."""
