"""A run's folder: its files, its config and its lock."""

import contextlib
import functools
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from jaxes.errors import JaxesError
from jaxes.settings.sources import as_flags
from jaxes.storage import manifests, migrations
from jaxes.storage.config import Config, read_values

PathLike = str | os.PathLike[str]


class RunFolder:
    """A run's folder on disk. Nothing in it records its location, so it can be moved."""

    def __init__(
        self, path: PathLike, config: Config | None = None, whole: "RunFolder | None" = None
    ) -> None:
        """With a `config`, the folder's own is not read. `whole` is the run that has this seed."""
        if config is not None:
            self.config = config
        self.whole = whole or self
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.toml"
        self.metrics_file = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.sweep_file = self.path / "sweep.toml"  # in place of a config, in a folder of runs
        self._lock_file = self.path / ".lock"
        self._partial_config = self.path / ".config.partial"

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def fresh(cls, name: str) -> "RunFolder":
        """A new, empty folder under runs/."""
        stem = re.sub(r"[^\w.-]+", "-", name)
        paths = (Path("runs", f"{stem}-{number}") for number in itertools.count(1))
        while True:
            with contextlib.suppress(FileExistsError):
                (path := next(paths)).parent.mkdir(exist_ok=True)
                path.mkdir()
                return cls(path)
            if not path.parent.is_dir():
                raise JaxesError("runs is a file, so no run can go in it; choose an --out")

    @property
    def resume_command(self) -> str:
        config = vars(self.whole).get("config")  # if it has been read
        flags = as_flags(config.setup.named()) if config else []
        path = self.whole.path
        in_sweep = RunFolder(path.parent).sweep_file.is_file()  # whose other runs must go on too
        return shlex.join(["jaxes", "resume", str(path.parent if in_sweep else path), *flags])

    @functools.cached_property
    def config(self) -> Config:
        """The run's config, read once. One that contradicts the checkpoints is refused."""
        if self.sweep_file.is_file():
            raise JaxesError(f"{self} is a sweep; name one of the runs in it")
        if not self.config_file.is_file():
            cause = "it holds no config.toml" if self.path.is_dir() else "there is no such folder"
            raise JaxesError(f"{self} is not a run: {cause}; give the --out of `jaxes train`")
        values = migrations.upgrade_settings(read_values(self.config_file))
        try:
            config = Config.from_values(values)
            RunFolder(self.path, config)._check_unedited()
        except JaxesError as error:
            raise JaxesError(f"{self.config_file}: {error}") from None
        return config

    def write_config(self) -> None:
        self.write_whole(self.config_file, self.config.to_toml())

    def write_whole(self, file: Path, text: str) -> None:
        """Write one of the folder's settings files, so that a kill cannot leave half of it."""
        self._partial_config.write_text(text, encoding="utf-8")
        sync(self._partial_config)
        self._partial_config.replace(file)

    def seed_runs(self) -> list["RunFolder"]:
        """Each seed's own folder. For a single seed it is this one."""
        if self.config.loop.seeds == 1:
            return [self]
        configs = self.config.by_seed()
        return [RunFolder(self.path / f"seed-{own.loop.seed}", own, self) for own in configs]

    def has_begun(self) -> bool:
        """Whether any seed has logged an iteration."""
        logs = [self.metrics_file, *self.path.glob(f"seed-*/{self.metrics_file.name}")]
        return any(log.exists() and log.stat().st_size for log in logs)

    def check_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise JaxesError(f"{self} is a file; choose a folder for the run")
        ours = [self.config_file, self.metrics_file, self.checkpoints, self.sweep_file]
        if any(path.exists() for path in ours) or any(self.path.glob("seed-*/config.toml")):
            raise JaxesError(
                f"{self} already holds a run; continue it with `{self.resume_command}`, "
                "or choose another folder"
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock on writing here. The system releases it if the process dies."""
        import filelock  # slow to import, and --help does not need it

        lock = filelock.FileLock(self._lock_file, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise JaxesError(
                f"another process is training in {self}; stop it, or choose another folder"
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def created(self) -> Iterator[None]:
        """Create a run and lock it. One that fails before its first iteration leaves nothing."""
        self.check_unused()
        existed = self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked():
            self.check_unused()  # another process may have come between
            try:
                self.write_config()
                yield
            except BaseException:
                if not self.has_begun():
                    for folder in (*self.seed_runs(), self):
                        folder._discard(keep_folder=existed and folder is self)
                raise

    def _check_unedited(self) -> None:
        configs = {run.checkpoints: run.config for run in self.seed_runs()}
        for root in (self.checkpoints, *sorted(self.path.glob("seed-*/checkpoints"))):
            sound = filter(None, map(manifests.read, manifests.newest_first(root)))
            if (manifest := next(sound, None)) is None:
                continue
            if root not in configs:
                raise JaxesError(
                    f"seed and seeds leave out the run in {root.parent}; undo the edit"
                )
            if "settings" not in manifest:  # format 1
                continue
            if change := configs[root].first_change(manifest["settings"]):
                raise JaxesError(
                    f"the checkpoint was trained with {change}; undo the edit, and to train with "
                    "other settings, start a new run from this one with --init-from"
                )

    def _discard(self, keep_folder: bool) -> None:
        """Remove what a run writes, and nothing else."""
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        for file in (self.metrics_file, self._partial_config, self.config_file, self._lock_file):
            file.unlink(missing_ok=True)
        if not keep_folder:
            with contextlib.suppress(OSError):
                self.path.rmdir()


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
