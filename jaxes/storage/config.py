"""All the settings of a run, and the flat TOML file that holds them."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

import tomli_w

from jaxes.algorithms.table import ALGORITHMS, entry_of
from jaxes.errors import JaxesError, unknown_name
from jaxes.settings.algorithm import POLICY_FORMAT
from jaxes.settings.run import NETWORK_FIELDS, RESUMABLE, LoopSettings, Setup
from jaxes.settings.values import convert, storable

# Engines differ by rounding only, `init_from` has no effect once there is a checkpoint, and the
# user's files may move.
_FREE_TO_CHANGE = (*RESUMABLE, "engine", "init_from", "sources")
# Characters that break a file which looks right.
_PASTED = {
    "\0": "it holds null bytes, as UTF-16 does; save it with the encoding UTF-8",
    "\N{NO-BREAK SPACE}": "it holds no-break spaces, as text from a web page does; retype them",
    "\N{ZERO WIDTH SPACE}": "it holds zero-width spaces, as text from a web page does; remove them",
    "\N{LEFT DOUBLE QUOTATION MARK}": 'it holds curly quotes; retype them as "',
}


@dataclass(frozen=True)
class Config:
    """All the settings of a run, as typed values."""

    setup: Setup
    loop: LoopSettings
    algorithm: dict[str, Any]  # some fields of the settings in `setup.algo`'s entry

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Config":
        return cls.from_parsed(parse_values(values))

    @classmethod
    def from_parsed(cls, values: Mapping[str, Any]) -> "Config":
        rest = dict(values)
        setup, loop = (
            {field.name: rest.pop(field.name) for field in fields(part) if field.name in rest}
            for part in (Setup, LoopSettings)
        )
        return cls(Setup(**setup), LoopSettings(**loop), rest)

    @property
    def policy_format(self) -> int:
        return int(self.algorithm.get("policy_format", POLICY_FORMAT))

    def values(self) -> dict[str, Any]:
        return vars(self.setup) | vars(self.loop) | self.algorithm

    def fixed_values(self) -> dict[str, Any]:
        """The values that must stay the same throughout a run, as a file holds them."""
        return storable({k: v for k, v in self.values().items() if k not in _FREE_TO_CHANGE})

    def first_change(self, fixed_values: Mapping[str, Any]) -> str | None:
        """The first of another config's `fixed_values` that differs here, as "x = was, not now"."""
        now = self.fixed_values()
        for name, was in fixed_values.items():
            if now.get(name) != was:
                return f"{name} = {was!r}, not {now.get(name, 'absent')!r}"
        return None

    def with_loop(self, **changes: Any) -> "Config":
        return replace(self, loop=replace(self.loop, **changes))

    def by_seed(self) -> list["Config"]:
        first, count = self.loop.seed, self.loop.seeds
        return [self.with_loop(seed=seed, seeds=1) for seed in range(first, first + count)]

    def to_toml(self) -> str:
        # The network's unset fields are those that it lacks.
        kept = {k: v for k, v in self.values().items() if v is not None or k not in NETWORK_FIELDS}
        return tomli_w.dumps(storable(kept))


def parse_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings by name, each as its field's type. They may be text, as flags give them."""
    if "env" not in values:
        raise JaxesError("no environment is named; give one, as in `jaxes train CartPole-v1`")
    algo = convert("algo", values.get("algo", Setup.algo), str).lower()
    parts = (Setup, LoopSettings, entry_of(algo).settings)
    types = {name: kind for part in parts for name, kind in get_type_hints(part).items()}
    for name in values:
        if name not in types:
            raise _foreign_setting(name, algo, list(types))
    return {name: convert(name, values[name], types[name]) for name in values} | {"algo": algo}


def read_values(path: Path) -> dict[str, Any]:
    """The keys of a config file, which may be spelt as flags are."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise JaxesError(f"cannot read the config file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise JaxesError(
            f"{path} is not UTF-8 text (see line {line}); save it with the encoding UTF-8"
        ) from None
    except tomllib.TOMLDecodeError as error:
        fixes = (fix for character, fix in _PASTED.items() if character in text)
        fix = next(fixes, 'write lines such as env = "CartPole-v1"')
        raise JaxesError(f"{path} is not valid TOML: {error}; {fix}") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise JaxesError(f"{path} sets one key with both - and _ in its name; remove one")
    return values


def _foreign_setting(name: str, algo: str, known: list[str]) -> JaxesError:
    for entry in ALGORITHMS.values():
        if name in get_type_hints(entry.settings):
            return JaxesError(f"{name} is a setting of {entry.title}, not of {algo}; leave it out")
    return unknown_name("setting", name, known, hint="`jaxes train --help` shows them all")
