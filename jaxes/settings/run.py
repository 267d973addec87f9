"""The settings of a run that belong to no one algorithm."""

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jaxes.errors import JaxesError, check_count, check_range, check_return
from jaxes.settings.sources import FORM, OWN_PARTS, MissingCodeError, is_source
from jaxes.settings.values import guess

NETWORK_FIELDS = ("hidden", "activation", "channels", "kernels", "strides")
_ITERATIONS = 100  # of a run with no length, given or tuned
_MOST_SEEDS = 1000  # each has a folder and an open lock file
LENGTHS = ("iterations", "env_steps")
# What a resume may change: none of them alters an iteration.
RESUMABLE = (*LENGTHS, "target_return", "time_limit", "checkpoint_seconds", "tensorboard")


@dataclass(frozen=True)
class Setup:
    """The environment, algorithm and network of a run."""

    env: str
    """An environment, such as CartPole-v1 or brax:ant."""
    env_args: dict[str, Any] = field(default_factory=dict)
    """Arguments of the environment's constructor, or fields of gymnax's EnvParams."""
    max_steps: int | None = None
    """The longest episode, in place of the environment's own limit."""
    algo: str = "openai-es"
    """openai-es, cma-es, ppo, or another that `jaxes list` shows."""
    policy: str = "mlp"
    """The network: mlp, gru, conv, convgru, or your own as FILE.py:NAME."""
    hidden: tuple[int, ...] | None = None
    """The widths of the network's hidden layers."""
    activation: str | None = None
    """The hidden layers' activation, such as tanh or relu."""
    channels: tuple[int, ...] | None = None
    """The channels of each convolution, for conv and convgru."""
    kernels: tuple[int, ...] | None = None
    """The kernel size of each convolution."""
    strides: tuple[int, ...] | None = None
    """The stride of each convolution."""
    init_from: str | None = None
    """A run whose best agent the training starts from."""
    engine: str = "auto"
    """auto, fused or vmap."""
    x64: bool = False
    """Compute in float64."""
    custom: tuple[str, ...] = ()
    """The parts of the run that were Python objects, which no file can hold."""
    sources: tuple[str, ...] = ()
    """How the command line named them, as in env=quad.py:task. It is shown, never imported."""

    def __post_init__(self) -> None:
        if self.max_steps is not None:
            check_count("max_steps", self.max_steps)
        for width in self.hidden or ():
            check_count("each hidden width", width)

    def with_workers(self, workers: int | None) -> "Setup":
        """With that number among a gym or envpool environment's arguments. No run stores it."""
        if workers is None or not self.env.startswith(("gym:", "envpool:")):
            return self
        return replace(self, env_args={"workers": workers} | self.env_args)

    def named(self) -> dict[str, str]:
        """`sources` by part. A stranger may have written them, so only sound ones are kept."""
        pairs = (entry.partition("=")[::2] for entry in self.sources)
        return {part: source for part, source in pairs if part in OWN_PARTS and is_source(source)}

    def check_buildable(self, given: Collection[str] = ()) -> None:
        """Raise unless all the user's own parts are among those `given` again."""
        fix = "build the algorithm in Python and pass it to jaxes.train or jaxes.resume"
        self.check_given([part for part in self.custom if part not in given], fix)

    def check_given(self, lacking: Collection[str], fix: str) -> None:
        """Raise if any of the user's own parts is `lacking`. `fix` is for a caller in Python."""
        if not (missing := [part for part in self.custom if part in lacking]):
            return
        labels = {"env": f"env ({self.env})", "policy": f"policy ({self.policy})"}
        owned = ", ".join(labels.get(part, part) for part in missing)
        message = f"this run had its own {owned}, which no file can hold; {fix}"
        if set(missing) <= set(OWN_PARTS):
            raise MissingCodeError(message, {p: self.named().get(p, FORM) for p in missing})
        raise JaxesError(message)


@dataclass(frozen=True)
class LoopSettings:
    """The length of a run, its seeds, its evaluations and its checkpoints."""

    iterations: int | None = None
    """Generations, or PPO updates, in the whole run."""
    env_steps: int | None = None
    """Stop once training has taken this many steps, such as 1e7, in place of iterations."""
    target_return: float | None = None
    """Stop once two evaluations in a row reach this mean return; none for no target."""
    time_limit: float | None = None
    """Stop after this many seconds. Each resume has as long again."""
    seed: int = 0
    """The seed of the weights, the noise and the episodes."""
    seeds: int = 1
    """How many runs to train together, with seeds counting up from seed."""
    eval_every: int | None = None
    """Iterations between the evaluations that pick the best agent."""
    eval_episodes: int = 32
    """Episodes in each of those evaluations."""
    checkpoint_seconds: float = 30.0
    """Seconds between checkpoints."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard."""

    def __post_init__(self) -> None:
        if self.env_steps is not None:
            object.__setattr__(self, "env_steps", _whole_steps(self.env_steps))
        elif self.iterations is None:
            object.__setattr__(self, "iterations", _ITERATIONS)
        if self.iterations is not None:
            check_count("iterations", self.iterations)
        for name in ("seeds", "eval_episodes"):
            check_count(name, getattr(self, name))
        check_count("seed", self.seed, least=0)
        check_range("seeds", self.seeds, 1, _MOST_SEEDS)
        check_count("seed + seeds", self.seed + self.seeds)
        check_range("checkpoint_seconds", self.checkpoint_seconds, 0)
        if self.eval_every is not None:
            check_count("eval_every", self.eval_every)
        if self.time_limit is not None:
            check_range("time_limit", self.time_limit, 0, above=True)
        check_return("target_return", self.target_return)


def with_one_length(changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `changes` to a run's settings. A new length replaces the old one, in either unit."""
    is_new = any(guess(changes.get(name)) is not None for name in LENGTHS)
    return (dict.fromkeys(LENGTHS) if is_new else {}) | dict(changes)


def _whole_steps(steps: Any) -> int:
    """A budget, which may be written as 1e10, and may pass the int32 that limits other counts."""
    is_number = isinstance(steps, numbers.Real) and not isinstance(steps, bool)
    if not (is_number and 1 <= steps < 2**63 and steps == int(steps)):
        raise JaxesError(f"env_steps must be a whole number from 1 to 9e18, not {steps!r}")
    return int(steps)
