"""The error that a user's mistake raises, and the checks that most callers share."""

import contextlib
import difflib
import math
import numbers
import sysconfig
import traceback
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any


class JaxesError(ValueError):
    """A mistake that the user can fix. The message is one line: the cause, then the fix."""


class ReportedError(JaxesError):
    """Another process of the run has failed, and has told the user why."""


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an error in the user's own code as one line, which says where in it that was."""
    try:
        yield
    except Exception as error:
        installed = map(sysconfig.get_path, ("stdlib", "purelib"))
        libraries = (*installed, f"{Path(__file__).parent}/", "<frozen")
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            f" ({Path(frame.filename).name}, line {frame.lineno})"
            for frame in frames
            if not frame.filename.startswith(libraries)
        ]
        cause = str(error).strip().partition("\n")[0]
        if not isinstance(error, JaxesError):
            cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
        raise JaxesError(f"{doing} failed{''.join(places[-1:])}: {cause}") from error


def unknown_name(kind: str, name: object, known: Iterable[str], hint: str = "") -> JaxesError:
    """The error for a name outside `known`, with the nearest one that is right."""
    by_lower = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.5)
    if nearest:
        fix = f"did you mean {by_lower[nearest[0]]!r}?"
    else:
        fix = hint or f"choose from {', '.join(by_lower.values())}"
    return JaxesError(f"unknown {kind} {name!r}; {fix}")


def check_choice(kind: str, name: object, known: Iterable[str]) -> None:
    options = list(known)
    if name not in options:
        raise unknown_name(kind, name, options)


def check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        check_choice(kind, name, known)


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Counts become int32 inside a jitted step, which sets the upper limit."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < least:
        raise JaxesError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value >= 2**31:
        raise JaxesError(f"{name} must be less than 2**31, not {value}")


def check_return(name: str, value: Any) -> None:
    """Check a level of return, which may be unset."""
    if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise JaxesError(f"{name} must be a number or none, not {value!r}")


def check_range(
    name: str, value: Any, low: float, high: float = float("inf"), *, above: bool = False
) -> None:
    """Check a plain number. Traced values, arrays and schedules pass: they have no value yet."""
    if callable(value) or (hasattr(value, "dtype") and not isinstance(value, numbers.Real)):
        return
    if isinstance(value, numbers.Real):
        number = float(value)
        if (low < number if above else low <= number) and number <= high and number < float("inf"):
            return
    bounds = f"above {low:g}" if above else f"of at least {low:g}"
    if high < float("inf"):
        bounds += f" and at most {high:g}"
    raise JaxesError(f"{name} must be a number {bounds}, not {value!r}")
