"""The result of training one seed."""

from pathlib import Path
from typing import NamedTuple

from jaxes.policies import Agent


class Result(NamedTuple):
    agent: Agent  # the best one
    eval_return: float | None  # on the episodes that picked it; `jaxes.evaluate` has no such bias
    seed: int
    iteration: int
    env_steps: int
    seconds: float  # without compiling
    stopped_by: str  # "iterations", "target_return", "time_limit" or "signal"
    folder: Path | None
    seeds_at_once: int = 1  # how many seeds trained together in those seconds
