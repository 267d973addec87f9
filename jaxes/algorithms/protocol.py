"""The interface between an algorithm and the training loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    import jax

    from jaxes.algorithms.defaults import Choices
    from jaxes.envs.protocol import BaseEnv
    from jaxes.policies import Agent, Policy
    from jaxes.rollouts import Engine
    from jaxes.rollouts.measures import Objective
    from jaxes.settings.algorithm import AlgorithmSettings
    from jaxes.sharding.devices import Devices


class Algorithm(Protocol):
    """A pure `init` and `step`, with the facts that a run records about them."""

    @property
    def name(self) -> str:
        """The name, as `--algo` spells it."""

    @property
    def env(self) -> "BaseEnv": ...

    @property
    def policy(self) -> "Policy": ...

    @property
    def engine(self) -> "Engine": ...

    @property
    def devices(self) -> "Devices": ...

    @property
    def settings(self) -> "AlgorithmSettings": ...

    @property
    def custom(self) -> tuple[str, ...]:
        """The arguments given as Python objects, which `settings` cannot record."""

    @property
    def rebuild(self) -> Callable[..., "Algorithm"]:
        """A function that builds the same algorithm, with some settings changed."""

    def init(self, key: "jax.Array", agent: "Agent | None" = None) -> Any:
        """A pytree whose shapes and dtypes never change, with all that a resume needs.

        With `agent`, training starts from its weights and statistics.
        """

    def step(self, state: Any) -> tuple[Any, dict[str, "jax.Array"]]:
        """One iteration, and scalar metrics.

        The metrics hold `return_mean`, `return_max` and `return_min` (NaN if there is no return
        yet), `env_steps` (live steps in this iteration), `failed` (how many members or
        environments met a value that is not finite) and `all_failed`.
        """

    def agent(self, state: Any) -> "Agent":
        """The policy that the search now believes in."""

    def score(self, agent: "Agent", keys: "jax.Array") -> "jax.Array":
        """An agent's return on each of `keys` [episode], on the training engine. It is pure."""


class Successor(NamedTuple):
    """Another algorithm that takes over in mid-run, from a fresh state whose shapes may differ.

    An algorithm that has one offers it as its `successor`. The best agent so far is kept.
    """

    is_due: Callable[[dict[str, "jax.Array"]], "jax.Array"]  # from an iteration's metrics
    build: Callable[[], Algorithm]
    reason: str  # for the user


def objective_of(algo: Algorithm) -> "Objective | None":
    """The user's `measure` and `fitness`, which an algorithm may offer as its `objective`."""
    objective = getattr(algo, "objective", None)
    return None if objective is None or objective.is_plain else objective


def successor_of(algo: Algorithm) -> Successor | None:
    return getattr(algo, "successor", None)


def choices_of(algo: Algorithm) -> "Choices | None":
    """What the user chose of an algorithm whose builder fills in the rest from tuned rules."""
    return getattr(algo, "choices", None)
