"""Flags made from the settings dataclasses, with their fields' docstrings as help."""

import argparse
import ast
import inspect
import itertools
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from jaxes.errors import JaxesError
from jaxes.settings.values import container_of

_METAVARS = {int: "N", float: "X", bool: "true|false"}


def field_docs(settings: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(settings)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def add_flags(
    group: Any, settings: type, names: Iterable[str], docs: Mapping[str, str] | None = None
) -> None:
    """A flag for each of `names`. Its value stays text, and is absent unless it is given."""
    annotations, docs = typing.get_type_hints(settings), docs or field_docs(settings)
    for name in names:
        annotation, flag = annotations[name], "--" + name.replace("_", "-")
        text = docs.get(name, "").replace("%", "%%")
        options: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS, "help": text}
        kind = next(iter(typing.get_args(annotation)), annotation)
        if container_of(annotation) is dict:
            flag = flag.removesuffix("s")
            group.add_argument(flag, nargs="+", action=_Pairs, metavar="KEY=VALUE", **options)
        elif container_of(annotation) is tuple:
            group.add_argument(flag, nargs="*", metavar="N", **options)
        elif kind is bool:
            group.add_argument(flag, nargs="?", const=True, metavar="true|false", **options)
            options["help"] = argparse.SUPPRESS
            group.add_argument(f"--no-{flag[2:]}", action="store_false", **options)
        else:
            group.add_argument(flag, metavar=_METAVARS.get(kind, "NAME"), **options)


class _Pairs(argparse.Action):
    """Gathers KEY=VALUE words, from one use of the flag or from many."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        pairs = vars(namespace).setdefault(self.dest, {})
        for word in values:
            key, equals, value = word.partition("=")
            if not (key and equals):
                raise JaxesError(f"{flag} takes KEY=VALUE, with no spaces, not {word!r}")
            pairs[key] = value
