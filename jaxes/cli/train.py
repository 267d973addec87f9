"""`jaxes train`."""

import contextlib
import dataclasses
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from jaxes.algorithms.table import ALGORITHMS, resolve_algorithm
from jaxes.cli.processes import ClusterArguments
from jaxes.cli.report import print_end, print_start
from jaxes.cli.startup import start_jax
from jaxes.cli.stored import ObjectiveArguments
from jaxes.errors import JaxesError
from jaxes.settings.run import NETWORK_FIELDS, LoopSettings, Setup, with_one_length
from jaxes.settings.sources import FORM, OWN_PARTS, MissingCodeError, as_entries, is_source
from jaxes.settings.values import convert
from jaxes.storage.config import read_values
from jaxes.storage.folder import RunFolder
from jaxes.training.configure import check_given, with_tuned


def _groups() -> dict[str, tuple[type, list[str]]]:
    """The settings under their titles in the help. Those that algorithms share are shown once."""
    own = {entry.title.removeprefix("the "): entry.settings for entry in ALGORITHMS.values()}
    shared = set.intersection(*(set(settings.__dataclass_fields__) for settings in own.values()))
    classes = {"setup": Setup, "run": LoopSettings, "algorithm": next(iter(own.values()))} | own
    groups, shown = {}, {"env", "custom", "sources"}
    for title, settings in classes.items():
        names = [f.name for f in dataclasses.fields(settings) if f.name not in shown]
        groups[title] = settings, [n for n in names if title != "algorithm" or n in shared]
        shown.update(groups[title][1])
    return groups


SETTINGS = _groups()


@dataclass(frozen=True)
class Arguments(ClusterArguments, ObjectiveArguments):
    """Train a policy, and print its score.

    A setting that you leave out has the value tuned for the environment and algorithm.
    """

    env: Annotated[str | None, "[ENV]"] = None
    """An environment, such as CartPole-v1 or brax:ant, or your own as FILE.py:NAME."""
    _: KW_ONLY
    config: Annotated[str | None, "FILE.toml"] = None
    """Settings, which flags override."""
    out: Annotated[str | None, "DIR"] = None
    """The run's folder; by default, a new one in runs/."""

    def typed(self, flags: dict[str, Any]) -> dict[str, str]:
        """The parts of the run that the command line names, which may be the user's code."""
        words = vars(self) | flags
        return {part: words[part] for part in OWN_PARTS if words.get(part) is not None}


def run(arguments: Arguments, **flags: Any) -> None:
    flags |= {
        name: text for name in ("env", "out") if (text := getattr(arguments, name)) is not None
    }
    once = arguments.join()
    typed = arguments.typed(flags)
    given, out = once(lambda: _checked_values(flags, arguments.config, typed))
    start_jax(given.get("x64", False))

    from jaxes.envs.registry import after_importing, make_env, resolve_name
    from jaxes.training.from_config import build_algorithm

    # Only the command line may cause an import, and each process needs its own.
    named = own_code(given, typed)
    own: dict[str, Any] = dict(named)
    if "env" in named:
        env_args = {"workers": arguments.workers} | given.get("env_args", {})
        own["env"] = make_env(named["env"], **env_args)
        name = own["env"].name
    else:
        source = after_importing(flags["env"]) if "env" in flags else given["env"]
        name = once(lambda: resolve_name(source))
    config = with_tuned(given | {"algo": once(lambda: resolve_algorithm(given["algo"]))}, name)
    algo = build_algorithm(arguments.with_workers(config), own=own)

    from jaxes.training.api import train_seeds

    label = f"{name.split(':')[-1]}-{algo.name}"
    folder = RunFolder(out or once(lambda: str(RunFolder.fresh(label))), config)
    once(lambda: print_start(algo, folder))
    try:
        results = train_seeds(
            algo,
            out=folder.path,
            init_from=config.setup.init_from,
            sources=as_entries(named),
            **vars(config.loop),
        )
    finally:
        if not out:
            with contextlib.suppress(OSError):
                folder.path.rmdir()  # it is empty only if the start failed
    once(lambda: print_end(algo, results))


def own_code(given: dict[str, Any], typed: dict[str, str]) -> dict[str, str]:
    """The parts that are named as code. A config file may not do that."""
    from jaxes.envs.registry import names_code

    named = {part: text for part, text in typed.items() if part not in given}
    named |= {"env": given["env"]} if names_code(given["env"]) else {}
    if ":" in (policy := given.get("policy", "")) or policy.endswith(".py"):
        named["policy"] = policy
        if sizes := [name for name in NETWORK_FIELDS if given.get(name) is not None]:
            raise JaxesError(f"{sizes[0]} is for the built-in policies, not {policy}; leave it out")
    if untyped := {part: text for part, text in named.items() if part not in typed}:
        shown = {part: text if is_source(text) else FORM for part, text in untyped.items()}
        raise MissingCodeError("a config file never causes an import", shown)
    return named


def _checked_values(
    flags: dict[str, Any], file: str | None, typed: dict[str, str]
) -> tuple[dict[str, Any], str | None]:
    given = over_file(flags, {} if file is None else read_values(Path(file).expanduser()))
    out = convert("out", given.pop("out", None), str | None)
    if out is not None:
        RunFolder(out).check_unused()
    return check_given(given, typed), out


def over_file(flags: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """The config file's values under the flags'. Tables such as env_args merge key by key."""
    for name, value in with_one_length(flags).items():
        both = isinstance(value, dict) and isinstance(values.get(name), dict)
        values[name] = values[name] | value if both else value
    return values
