"""What the training loop needs of an algorithm."""

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import jax

    from jaxes.envs import Env
    from jaxes.policies import Agent, Policy
    from jaxes.rollouts import Engine
    from jaxes.sharding.devices import Devices


class Algorithm(Protocol):
    @property
    def name(self) -> str:
        """As `--algo` spells it."""

    @property
    def env(self) -> "Env": ...

    @property
    def policy(self) -> "Policy": ...

    @property
    def engine(self) -> "Engine": ...

    @property
    def devices(self) -> "Devices": ...

    @property
    def settings(self) -> Any:
        """A frozen dataclass of plain values, one field for each flag."""

    @property
    def custom(self) -> tuple[str, ...]:
        """The arguments given as Python objects, which `settings` cannot record."""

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


class Restartable(Algorithm, Protocol):
    """An algorithm whose metrics hold `stalled`. When that is true, the loop starts it anew."""

    def restarted(self) -> "Restartable":
        """The same search with a larger population, and one restart fewer left."""
