"""An environment whose simulator runs on the host."""

import dataclasses
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxes.envs.protocol import BaseEnv
from jaxes.envs.spaces import Box, Discrete, Space
from jaxes.errors import JaxesError, check_count, check_range
from jaxes.host import pickling

Leaves = list[np.ndarray]  # the parts of observations, each [slot, ...]

# The arguments of `make_env` that are the pool's, not the simulator's.
POOL_ARGUMENTS: dict[str, Any] = {"workers": None, "hang_seconds": 60.0}
STEPS_WITHOUT_A_LIMIT = 10_000


class Stepped(NamedTuple):
    obs: Leaves
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Simulators(Protocol):
    """Numbered simulators. Arrays are [slot, ...]."""

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Leaves: ...

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Stepped:
        """It never resets."""

    def render(self, slot: int) -> Any: ...

    def close(self) -> None: ...


class Resets(NamedTuple):
    """How a simulator goes from one episode to the next."""

    keeps_state: bool = False  # an episode depends on those that its simulator played before
    reuse: bool = True  # or else each episode needs a new simulator
    build_seconds: float = 0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HostEnv(BaseEnv):
    """A description of simulators for the workers to build. It has no `reset` or `step`."""

    family: str
    name: str
    args: dict[str, Any]
    observation_space: Space
    action_space: Box | Discrete
    max_steps: int
    simulators: Callable[..., Simulators]  # of `max_steps`, and perhaps `render_mode`
    least_block: int  # simulators that hide the cost of one call of the policy
    seconds_per_step: float  # in a video
    probe: Callable[[int], Resets] | None = None  # of `max_steps`; it decides `simulators`' `reuse`
    is_custom: bool = False
    workers: int | None = None

    def __post_init__(self) -> None:
        check_count("max_steps", self.max_steps)
        check_range("hang_seconds", self.hang_seconds, 0, above=True)
        if self.workers is not None:
            check_count("workers", self.workers)
        try:
            pickling.dumps(self.simulators)
        except (pickle.PicklingError, RuntimeError, TypeError, ValueError) as error:
            raise JaxesError(
                f"{self.name} cannot be sent to the workers ({one_line(error)}); "
                "create such objects inside the function that makes the environment"
            ) from error

    @property
    def hang_seconds(self) -> float:
        return (POOL_ARGUMENTS | self.args)["hang_seconds"]

    def with_max_steps(self, max_steps: int) -> "HostEnv":
        return dataclasses.replace(self, max_steps=max_steps)


def next_seed(seeds: Any) -> Any:
    """The seed of a stream's next episode. Its simulator can so be made ahead of time.

    This linear congruential generator visits every 31-bit seed before it repeats.
    """
    return ((np.int64(1103515245) * seeds + 12345) % 2**31).astype(np.int32)


def recorded(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments that a run keeps. `workers` belongs to the machine, and changes no result."""
    return {name: value for name, value in args.items() if name != "workers"}


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")


def missing_extra(what: str, extra: str, needs: str = "") -> JaxesError:
    return JaxesError(f"{what} needs the {extra} extra; run: pip install 'jaxes[{extra}]'{needs}")
