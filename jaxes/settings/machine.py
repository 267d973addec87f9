"""The cache folder, the cores and the memory that this process may use."""

import os
from pathlib import Path

import platformdirs
import psutil


def cache_root() -> Path:
    return Path(os.environ.get("JAXES_CACHE_DIR") or platformdirs.user_cache_dir("jaxes"))


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def allowed_memory(root: Path = Path("/")) -> int:
    """The memory limit in bytes, which a container's or SLURM job's control group may lower."""
    limits, groups = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"  # versions 1 and 2
        for level in (Path(group), *Path(group).parents):
            file = root / f"sys/fs/cgroup/{controller}/{level}/{name}"
            if file.exists() and (text := file.read_text().strip()).isdecimal():
                limits.append(int(text))
    return min(limits)
