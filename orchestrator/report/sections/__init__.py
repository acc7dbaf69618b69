"""The parts of a sweep's page. Each module has ``sections``, and a line in ``page.write_report``."""
