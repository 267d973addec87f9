"""Make a command's flags from dataclasses, with tyro. A field's docstring is its flag's help."""

import dataclasses
import itertools
import re
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import tyro
from tyro import conf

from jaxes.errors import JaxesError, unknown_name
from jaxes.settings.values import container_of, convert

# The settings that a command offers. By their title in the help: a dataclass, and which fields.
Groups = Mapping[str, tuple[type, Collection[str]]]

_SWITCH = "true|false"
_WORDS = tuple[str, ...] | None
_METAVARS = {int: "N", float: "X", bool: _SWITCH}
_LIKE_A_FLAG = re.compile(r"--?[a-zA-Z]")


class _Flag(NamedTuple):
    field: str
    spelling: str  # such as --max-steps, or DIR for a positional argument
    metavar: str
    text: Any  # the type as which tyro reads it: a word, a list of words, or a bare flag
    note: str = ""  # follows its help


def parse(command: str, words: Sequence[str], own: type, groups: Groups) -> tuple[Any, Any]:
    """An instance of the dataclass `own`, and a dict of the settings that `words` give.

    The fields of `own` are flags if they are keyword-only, and otherwise positional. The settings
    stay text, since they are checked only together with a config file's and the tuned ones.
    """
    own_flags = [_own_flag(own, field) for field in dataclasses.fields(own)]
    parts = {"": (own, own_flags)}
    for title, (settings, names) in groups.items():
        parts[title] = settings, [_flag(settings, name) for name in names]
    form = [
        (f"part{number}", Annotated[_as_text(*part), conf.arg(name=title)])
        for number, (title, part) in enumerate(parts.items())
    ]
    offered = {flag.spelling: flag for _, flags in parts.values() for flag in flags}
    whole: type[Any] = dataclasses.make_dataclass("Command", form)
    parsed, strays = tyro.cli(
        whole,
        prog=command,
        description=own.__doc__,
        args=list(_spelt_out(command, words, offered)),
        config=(conf.OmitArgPrefixes, conf.DisallowNone, conf.FlagCreatePairsOff),
        return_unknown_args=True,
    )
    if strays:
        raise JaxesError(f"unrecognized arguments: {' '.join(strays)}; see `{command} --help`")
    given, *others = map(_given, vars(parsed).values(), (flags for _, flags in parts.values()))
    if missing := [
        f.spelling for f in own_flags if f.note == "(required)" and not given.get(f.field)
    ]:
        raise JaxesError(f"an argument is required: {missing[0]}; see `{command} --help`")
    hints = typing.get_type_hints(own)
    for name in given:
        if _element(hints[name]) in (int, float):  # paths and labels are taken as they are
            given[name] = convert(name, given[name], hints[name])
    return own(**given), {name: text for group in others for name, text in group.items()}


def _flag(settings: type, name: str) -> _Flag:
    hint, spelling = typing.get_type_hints(settings)[name], "--" + name.replace("_", "-")
    metavar = _METAVARS.get(_element(hint), "NAME")
    if container_of(hint) is dict:
        repeated = conf.UseAppendAction[list[list[str]]]
        return _Flag(name, spelling.removesuffix("s"), "KEY=VALUE ...", repeated)
    if container_of(hint) is tuple:
        return _Flag(name, spelling, f"{metavar} ...", _WORDS)
    return _Flag(name, spelling, metavar, str | None)


def _own_flag(command: type, field: dataclasses.Field[Any]) -> _Flag:
    """A command's own argument. It shows its default, and `Annotated` may give it a metavar."""
    flag, hint = _flag(command, field.name), field.type
    flag = flag._replace(metavar=getattr(hint, "__metadata__", [flag.metavar])[0])
    if hint is bool:
        return flag._replace(metavar="", text=bool)
    if field.default is dataclasses.MISSING:
        flag = flag._replace(note="(required)")
    elif field.default is not None:
        flag = flag._replace(note=f"(default: {field.default})")
    positional = flag._replace(spelling=flag.metavar, text=Annotated[flag.text, conf.Positional])
    return flag if field.kw_only else positional


def _element(hint: Any) -> Any:
    """`int` for `int`, `int | None` and `tuple[int, ...]`."""
    return _element(inner[0]) if (inner := typing.get_args(hint)) else hint


def _as_text(source: type, flags: list[_Flag]) -> type:
    """A subclass of `source` for tyro to fill, which keeps its docstrings and checks nothing."""
    hidden = Annotated[Any, conf.Suppress]
    fields: dict[str, Any] = {f.name: (f.name, hidden, None) for f in dataclasses.fields(source)}
    for flag in flags:
        name = flag.spelling.removeprefix("--")
        shown = conf.arg(name=name, metavar=flag.metavar, help_behavior_hint=flag.note)
        absent: Any = False if flag.text is bool else None
        if "=" in flag.metavar:
            absent = dataclasses.field(default_factory=list)
        fields[flag.field] = flag.field, Annotated[flag.text, shown], absent
    return dataclasses.make_dataclass(
        source.__name__,
        fields.values(),
        bases=(source,),
        namespace={"__post_init__": lambda _: None, "__doc__": " "},
        frozen=True,
    )


def _spelt_out(command: str, words: Sequence[str], flags: Mapping[str, _Flag]) -> Iterator[str]:
    """`words` with a value after each switch. tyro's own complaints would fill a screen."""
    for word, following in itertools.zip_longest(words, words[1:]):
        name = word.partition("=")[0]
        flag, negated = flags.get(name), flags.get(word.replace("--no-", "--", 1))
        bare = word == name and (following in (None, "--") or _LIKE_A_FLAG.match(following))
        if not _LIKE_A_FLAG.match(word) or word in ("-h", "--help"):
            yield word
        elif flag is None and negated and negated.metavar == _SWITCH:
            yield f"{negated.spelling}=false"
        elif flag is None:
            raise unknown_name("flag", name, flags, hint=f"`{command} --help` shows them")
        elif bare and flag.metavar == _SWITCH:
            yield f"{word}=true"
        elif bare and flag.text not in (bool, _WORDS):
            raise JaxesError(f"{word} expected one argument, as in `{word} {flag.metavar}`")
        elif flag.text is bool and word != name:
            raise JaxesError(f"{name} takes no value")
        else:
            yield word


def _given(parsed: Any, flags: list[_Flag]) -> dict[str, Any]:
    given = {}
    for flag in flags:
        text = getattr(parsed, flag.field)
        if "=" in flag.metavar:
            text = dict(_pair(flag, word) for use in text for word in use) or None
        if text is not None:
            given[flag.field] = text
    return given


def _pair(flag: _Flag, word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not (key and equals):
        raise JaxesError(f"{flag.spelling} takes KEY=VALUE, with no spaces, not {word!r}")
    return key, value
