"""`jaxes plot`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated


@dataclass(frozen=True)
class Arguments:
    """Draw learning curves, against steps and against time."""

    runs: Annotated[tuple[str, ...], "DIR ..."]
    """The runs' folders."""
    _: KW_ONLY
    out: Annotated[str, "FILE"]
    """A .png, .svg or .pdf."""
    metric: str = "return_mean"
    """A key of metrics.jsonl."""
    labels: Annotated[tuple[str, ...] | None, "TEXT ..."] = None
    """A name for each curve."""


def run(arguments: Arguments) -> None:
    from jaxes.outputs.plotting import plot

    plot(arguments.runs, arguments.out, metric=arguments.metric, labels=arguments.labels)
    print(f"wrote {arguments.out}")
