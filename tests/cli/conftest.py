from tests.caching import compilation_cached  # noqa: F401
