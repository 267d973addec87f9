"""Errors that Python raises inside a compiled program, of which XLA passes on only the text."""

import contextlib
import re
from collections.abc import Iterator

import jax

from jaxes.errors import JaxesError

_RAISED = re.compile(r"callback: .*?^(JaxesError|KeyboardInterrupt): ([^\n]*)\n?(.*)", re.S | re.M)


def with_notes_as_text(error: JaxesError) -> JaxesError:
    """The error for a callback to raise, so that its notes survive."""
    return JaxesError("\n".join([str(error), *getattr(error, "__notes__", ())]))


@contextlib.contextmanager
def callback_errors() -> Iterator[None]:
    """Raise a callback's own `JaxesError` or interrupt, in place of XLA's wrapper."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as wrapper:
        if not (raised := _RAISED.search(str(wrapper))):
            raise
        kind, message, note = raised.groups()
        error = JaxesError(message) if kind == "JaxesError" else KeyboardInterrupt()
        if note:
            error.add_note(note)
        raise error from None
