"""`jaxes plot`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated


@dataclass(frozen=True)
class Arguments:
    """Draw learning curves, against steps and against time."""

    runs: Annotated[tuple[str, ...], "DIR ..."]
    """The runs' folders, or a sweep's."""
    _: KW_ONLY
    out: Annotated[str, "FILE"]
    """A .png, .svg or .pdf."""
    metric: str = "return_mean"
    """A key of metrics.jsonl."""
    labels: Annotated[tuple[str, ...] | None, "TEXT ..."] = None
    """A name for each curve; by default, the settings that differ."""
    against: Annotated[tuple[str, ...] | None, "AXIS ..."] = None
    """A panel for each of steps, seconds and iterations; by default, the first two."""
    smooth: int = 1
    """Draw a moving average of so many points."""
    log_x: bool = False
    """Make the x axes logarithmic."""
    log_y: bool = False
    """Make the y axis logarithmic, and linear around zero if the curves reach it."""
    title: Annotated[str | None, "TEXT"] = None
    """By default, the environments."""


def run(arguments: Arguments) -> None:
    from jaxes.outputs.plotting import plot

    plot(**{name: value for name, value in vars(arguments).items() if value is not None})
    print(f"wrote {arguments.out}")
