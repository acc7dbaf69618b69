from search_spaces.schema import FLAGS as SHORTCUTS  # noqa: F401
