"""The hyperparameters of PPO."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxes.errors import JaxesError, check_count, check_range
from jaxes.settings.algorithm import AlgorithmSettings


@dataclass(frozen=True)
class PPOSettings(AlgorithmSettings):
    num_envs: int = 64
    """Environments that run side by side, over all devices."""
    unroll: int = 64
    """Steps that each environment takes in an iteration."""
    epochs: int = 4
    """Passes over an iteration's steps."""
    minibatches: int = 8
    """Gradient steps in each pass."""
    learning_rate: float = 1e-3
    """Adam's step size."""
    learning_rate_decay: float = 1.0
    """The fraction of the learning rate that is left after decay_iterations."""
    decay_iterations: int = 500
    """Iterations over which the learning rate and the entropy weight fall, exponentially."""
    max_grad_norm: float = 0.5
    """The policy's and the critic's gradients are each cut to this length; 0 leaves them."""
    discount: float = 0.99
    """The worth of a reward one step later."""
    gae_lambda: float = 0.95
    """How far an advantage trusts later rewards over the critic, from 0 to 1."""
    ratio_clip: float = 0.2
    """The surrogate stops paying once an action's probability has changed by this fraction."""
    value_clip: float = 0.0
    """The value loss stops paying once a value has changed by this much; 0 sets no limit."""
    value_weight: float = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_weight: float = 0.01
    """The weight of the entropy bonus in the loss."""
    entropy_decay: float = 1.0
    """The fraction of the entropy weight that is left after decay_iterations."""
    initial_std: float = 0.6
    """The first standard deviation of continuous actions, before they are squashed."""
    std_from_obs: bool = False
    """Learn standard deviations that depend on the observation, from the policy's last features."""
    shared_network: bool = False
    """Learn the value from the policy's last features, with no network of the critic's own."""
    critic_hidden: tuple[int, ...] = ()
    """The critic's layer widths. With none, it has the policy's."""
    reward_scale: float = 1.0
    """Multiplies the rewards that are learned from. Reported returns stay raw."""
    clip_rewards: bool = False
    """Clip the rewards that are learned from to between -1 and 1, before any scaling."""
    normalize_rewards: bool = True
    """Divide rewards by the running size of the discounted return."""
    normalize_advantages: bool = True
    """Standardise the advantages of each iteration."""
    critic_obs: tuple[str, ...] = ()
    """The keys of a Dict observation that the critic sees; by default, all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("num_envs", "unroll", "epochs", "minibatches", "decay_iterations"):
            check_count(name, getattr(self, name))
        check_count("num_envs * unroll", self.num_envs * self.unroll)
        positive = ("learning_rate", "learning_rate_decay", "ratio_clip", "initial_std")
        for name in (*positive, "entropy_decay", "reward_scale"):
            check_range(name, getattr(self, name), 0, above=True)
        for name in ("max_grad_norm", "value_clip", "value_weight", "entropy_weight"):
            check_range(name, getattr(self, name), 0)
        for name in ("discount", "gae_lambda"):
            check_range(name, getattr(self, name), 0, 1)
        if not isinstance(self.critic_hidden, Sequence):
            raise JaxesError(
                f"critic_hidden must list layer widths, as in (64, 64), not {self.critic_hidden!r}"
            )
        for name in ("critic_hidden", "critic_obs"):
            if self.shared_network and getattr(self, name):
                raise JaxesError(f"with shared_network the critic has no {name}; leave one out")
        for width in self.critic_hidden:
            check_count("each critic_hidden width", width)
        object.__setattr__(self, "critic_hidden", tuple(self.critic_hidden))
