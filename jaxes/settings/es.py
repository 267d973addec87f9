"""The hyperparameters of the evolution strategies."""

from dataclasses import dataclass

from jaxes.errors import check_choice, check_count, check_range

SHAPINGS = ("ranks", "z-scores")


@dataclass(frozen=True)
class ESSettings:
    population: int = 256
    """Members in each generation."""
    episodes: int = 1
    """Episodes that each member plays, on seeds that the whole population shares."""
    sigma: float = 0.05
    """Standard deviation of the noise on each weight."""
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
    normalize_obs: bool = True
    """Standardise observations with running statistics."""

    def __post_init__(self) -> None:
        check_count("population", self.population, least=2)
        check_count("episodes", self.episodes)
        check_count("decay_iterations", self.decay_iterations)
        for name in ("sigma", "sigma_decay", "learning_rate", "learning_rate_decay"):
            check_range(name, getattr(self, name), 0, above=True)
        check_range("weight_decay", self.weight_decay, 0)
        check_choice("shaping", self.shaping, SHAPINGS)
