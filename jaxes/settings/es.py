"""The hyperparameters of the evolution strategies."""

from dataclasses import dataclass, field
from typing import Any

from jaxes.errors import JaxesError, check_choice, check_count, check_range, check_return
from jaxes.settings.algorithm import AlgorithmSettings

SHAPINGS = ("ranks", "z-scores")
MUTATIONS = ("plain", "sm-g-sum", "sm-g-abs", "sm-g-so", "sm-r", "sm-r-layer")


@dataclass(frozen=True)
class ESSettings(AlgorithmSettings):
    population: int = 256
    """Members in each generation."""
    episodes: int = 1
    """Episodes that each member plays, on seeds that the whole population shares."""
    sigma: float = 0.05
    """Standard deviation of the noise on each weight; under sm-r, the change of the outputs."""
    sigma_decay: float = 1.0
    """The fraction of sigma that is left after decay_iterations."""
    learning_rate: float = 0.01
    """Adam's step size."""
    learning_rate_decay: float = 1.0
    """The fraction of the learning rate that is left after decay_iterations."""
    decay_iterations: int = 500
    """Generations over which sigma and the learning rate fall, exponentially."""
    weight_decay: float = 0.0
    """The L2 penalty: this times the weights is added to the gradient."""
    shaping: str = "ranks"
    """How returns become weights in the update: ranks or z-scores."""
    mutation: str = "plain"
    """plain, or a safe mutation: sm-g-sum, sm-g-abs, sm-g-so, sm-r or sm-r-layer."""
    references: int = 100
    """Observations on which a safe mutation measures the policy."""
    search_rounds: int = 7
    """Rounds of the line search of sm-r and sm-r-layer."""
    rank: int = 0
    """The rank of openai-es's noise on each weight matrix; 0 is dense noise."""
    restarts: int = 0
    """How many times a stalled search starts again, with twice the population."""
    restart_below: float | None = None
    """A search that stalls below this mean return starts again, as often as it takes."""
    patience: int = 50
    """Generations with no higher mean return after which a search has stalled."""
    chunk: int = 0
    """Members that play at once; 0 is as many as fit in memory."""
    strategy_args: dict[str, Any] = field(default_factory=dict, hash=False)
    """Passed to an evosax strategy: constructor arguments, fields of its params, elite_ratio."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("population", self.population, least=2)
        for name in ("episodes", "decay_iterations", "references", "search_rounds", "patience"):
            check_count(name, getattr(self, name))
        for name in ("rank", "restarts", "chunk"):
            check_count(name, getattr(self, name), least=0)
        for name in ("sigma", "sigma_decay", "learning_rate", "learning_rate_decay"):
            check_range(name, getattr(self, name), 0, above=True)
        check_range("weight_decay", self.weight_decay, 0)
        check_return("restart_below", self.restart_below)
        check_choice("shaping", self.shaping, SHAPINGS)
        check_choice("mutation", self.mutation, MUTATIONS)
        for name in ("sigma_decay", "learning_rate_decay", "weight_decay"):
            if callable(getattr(self, name)):
                raise JaxesError(f"{name} must be a number; sigma and learning_rate take schedules")
        if not isinstance(self.strategy_args, dict):
            raise JaxesError(f"strategy_args must map names to values, not {self.strategy_args!r}")
        if self.rank and self.mutation != "plain":
            raise JaxesError(
                f"low-rank noise cannot be combined with {self.mutation}, which needs each "
                "member's whole step; leave out rank or mutation"
            )

    def evaluation_interval(self, eval_episodes: int) -> int:
        """Ten, or as many as keep evaluation within 4% of the population's episodes."""
        return max(10, -(-25 * eval_episodes // (self.population * self.episodes)))
