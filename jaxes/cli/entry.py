"""Choose the command, run it, and turn a mistake into one line."""

import shlex
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from jaxes.cli import (
    compare,
    evaluate,
    export,
    listing,
    plot,
    processes,
    render,
    resume,
    sweep,
    train,
)
from jaxes.errors import JaxesError, ReportedError, check_choice
from jaxes.settings.sources import FORM, MissingCodeError, as_flags

# Each module has a dataclass `Arguments`, whose docstring describes the command, and
# `run(arguments, **settings)`. One that takes settings lists them in `SETTINGS`.
_COMMANDS: dict[str, ModuleType] = {
    "train": train,
    "sweep": sweep,
    "resume": resume,
    "eval": evaluate,
    "compare": compare,
    "plot": plot,
    "render": render,
    "export": export,
    "list": listing,
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _status(argv)
    except Exception:
        processes.leave_at_once(1, with_traceback=True)
        raise
    if status:
        processes.leave_at_once(status)
    return status


def _status(argv: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        _dispatch(words)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        return 128 + signal.SIGPIPE
    except ReportedError:
        return 2
    except MissingCodeError as error:
        return _fail(_line_with_code(words, error.sources))
    except JaxesError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 0


def _dispatch(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help", "help"):
        print(_overview())
    elif words[0] == "--version":
        from importlib.metadata import version  # slow to import

        print("jaxes", version("jaxes"))
    else:
        from jaxes.cli.flags import parse  # the overview need not wait for tyro

        check_choice("command", words[0], _COMMANDS)
        command = _COMMANDS[words[0]]
        groups = getattr(command, "SETTINGS", {})
        arguments, settings = parse(f"jaxes {words[0]}", words[1:], command.Arguments, groups)
        command.run(arguments, **settings)


def _line_with_code(words: list[str], sources: dict[str, str]) -> str:
    """The command again, with the code that it lacks."""
    flags, owned = dict(sources), ", ".join(sources)
    is_positional = issubclass(_COMMANDS[words[0]].Arguments, train.Arguments)
    first = [flags.pop("env")] if is_positional and "env" in flags else []
    line = shlex.join(["jaxes", words[0], *first, *words[1:], *as_flags(flags)])
    advice = f"with its place for {FORM}" if FORM in sources.values() else "if you trust that code"
    cause = f"this run has its own {owned}, which only the command line may import"
    return f"{cause}; {advice}, run: {line}"


def _overview() -> str:
    commands = "\n".join(
        f"  {name:9}{module.Arguments.__doc__.splitlines()[0]}"
        for name, module in _COMMANDS.items()
    )
    return (
        "usage: jaxes COMMAND ...\n\n"
        "Train control policies with evolution strategies or PPO.\n\n"
        f"commands:\n{commands}\n\n"
        "Start with `jaxes train CartPole-v1`. `jaxes COMMAND --help` shows a command's flags."
    )


def _fail(message: str) -> int:
    print("jaxes: error:", " ".join(message.splitlines()), file=sys.stderr)
    return 2
