"""The user's own objects, named as FILE.py:NAME or package.module:NAME.

Loading one runs code, so it is only for what the user has typed, never for a name in a file.
"""

import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxes.errors import JaxesError, unknown_name, users_code

FORM = "FILE.py:NAME"
OWN_PARTS = ("env", "policy", "measure", "fitness")  # what the command line can name in this way
_SOURCE = re.compile(r"(.+\.py|[^\W\d]\w*(?:\.\w+)*):([^\W\d]\w*)")


class MissingCodeError(JaxesError):
    """A run or a config has parts that only the user may name. The command shows how."""

    def __init__(self, message: str, sources: dict[str, str]) -> None:
        super().__init__(message)
        self.sources = sources  # by part; `FORM` if it is not known


def as_entries(sources: Mapping[str, str]) -> tuple[str, ...]:
    """As `Setup.sources` holds them."""
    return tuple(f"{part}={source}" for part, source in sources.items())


def as_flags(sources: Mapping[str, str]) -> list[str]:
    return [word for part, source in sources.items() for word in (f"--{part}", source)]


def is_source(text: Any) -> bool:
    """Whether `text` has the form. "brax:ant" has it too, so a caller rules out the families."""
    return isinstance(text, str) and text.isprintable() and bool(_SOURCE.fullmatch(text))


def check_has_name(text: str) -> None:
    if text.removesuffix(":").endswith(".py"):
        raise JaxesError(f"say which object of the file to use, as in {text.rstrip(':')}:task")


def is_importable(source: str) -> bool:
    """Whether it names a file, or a module that is installed or in the current folder."""
    home = source.rpartition(":")[0]
    top = home.partition(".")[0]
    is_here = Path(top).is_dir() or Path(f"{top}.py").is_file()
    return home.endswith(".py") or is_here or top in sys.modules or bool(_origin(top))


def load(source: str) -> Any:
    """The object that `source` names. A file runs once, and not as __main__."""
    check_has_name(source)
    if not is_source(source):
        raise JaxesError(f"expected {FORM} or package.module:NAME, not {source!r}")
    home, _, name = source.rpartition(":")
    file = Path(home).expanduser().resolve() if home.endswith(".py") else None
    if file and not file.is_file():
        raise JaxesError(f"there is no file {home}; give its path from the current folder")
    # At the end of the path, so that nothing in the folder can replace an installed package.
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    with users_code(f"importing {home}"):
        module = _import_file(file) if file else importlib.import_module(home)
    if not hasattr(module, name):
        public = [k for k, v in vars(module).items() if k[0] != "_" and not inspect.ismodule(v)]
        raise unknown_name(f"name in {home}:", name, public, "" if public else "it defines none")
    return getattr(module, name)


def _import_file(file: Path) -> ModuleType:
    if file.stem.isidentifier() and _origin(file.stem) == file:
        return importlib.import_module(file.stem)
    # `import` would find something else under its name, as with random.py.
    name = "_jaxes_user_" + hashlib.sha256(bytes(file)).hexdigest()[:16]
    if name not in sys.modules:
        import cloudpickle  # slow to import, and `jaxes --help` imports this module

        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        cloudpickle.register_pickle_by_value(module)  # the workers cannot import it either
    return sys.modules[name]


def _origin(module: str) -> Path | None:
    """The file that `import module` would run, or the folder of a package that has none."""
    spec = None if module == "__main__" else importlib.util.find_spec(module)
    return Path(spec.origin or module).resolve() if spec else None
