from tests.runs.caching import compilation_cached  # noqa: F401
