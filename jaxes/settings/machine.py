"""What this machine lends a run: a folder for caches, and cores."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("JAXES_CACHE_DIR") or platformdirs.user_cache_dir("jaxes"))


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
