"""Process-wide setup that only the command does: JAX's compilation cache, and logging."""

import contextlib
import logging
import sys
from pathlib import Path

_CACHE_BYTES = 2**30


def start_jax(x64: bool) -> None:
    """Import JAX, with its compilation cache on unless the user has set one."""
    import jax

    from jaxes.settings.machine import cache_root

    if jax.config.values["jax_compilation_cache_dir"] is None:
        _drop_unfinished_entries(cache_root() / "xla")
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "xla"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if x64:
        jax.config.update("jax_enable_x64", True)
    show_messages()


def _drop_unfinished_entries(cache: Path) -> None:
    """Remove cache entries that a kill left without their time, which fail all later writes."""
    from filelock import FileLock

    lock = FileLock(cache / ".lockfile", timeout=1)
    with contextlib.suppress(OSError, NotImplementedError), lock:  # some file systems cannot lock
        for entry in cache.glob("*-cache"):
            if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
                entry.unlink()


def show_messages() -> None:
    logger = logging.getLogger("jaxes")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [_AboveTheBar()], False


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage(), file=sys.stderr)
