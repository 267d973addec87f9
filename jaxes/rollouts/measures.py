"""The user's own functions of a step and of an episode: `measure=` and `fitness=`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from jaxes.envs.protocol import BaseEnv
from jaxes.envs.spaces import Packed, zeros
from jaxes.errors import JaxesError, users_code
from jaxes.policies import Policy
from jaxes.rollouts.episode import Episode, Player
from jaxes.rollouts.tallies import Step, Tally, by_name

MEASURED, FITNESS = "measured", "fitness"  # as a tally and the log name them


class MeasuredStep(NamedTuple):
    """What `measure` is given."""

    obs: Any  # raw
    action: Any  # as the environment takes it
    reward: jax.Array
    next_obs: Any
    metrics: dict[str, Any]  # the environment's


class FinishedEpisode(NamedTuple):
    """What `fitness` is given."""

    total_reward: jax.Array
    length: jax.Array
    last_obs: Any
    measured: Any  # the sums of `measure`; None without one


class Measure(Tally):
    """The sum of `f(step)`, a pytree, over an episode. Flags and integers are summed as floats."""

    def __init__(self, env: BaseEnv, f: Callable[[MeasuredStep], Any]) -> None:
        _check_function("measure", f, "lambda step: (step.action**2).sum()")
        self._f, self._space, self._metric_shapes = f, env.action_space, env.metric_shapes()
        obs = zeros(env.observation_space)
        blank = Step(obs, zeros(env.action_space), jnp.zeros(()), obs, {}, None, jnp.int32(0))

        def of_metrics(metrics: dict[str, Any]) -> Any:
            return self._of(blank._replace(metrics=metrics))

        with users_code("measure"):
            traced, self._shapes = jax.make_jaxpr(of_metrics, return_shape=True)(
                self._metric_shapes
            )
        if not traced.out_avals:
            raise JaxesError("measure returns nothing; return a number, an array or a dict of them")
        self.reads_metrics = any(dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))[1])

    def start(self, obs: Any, key: jax.Array) -> Any:
        return jax.tree.map(jnp.zeros_like, self._shapes)

    def add(self, tally: Any, step: Step) -> Any:
        if not self.reads_metrics:  # the step may have left them out
            step = step._replace(metrics=jax.tree.map(jnp.zeros_like, self._metric_shapes))
        return jax.tree.map(jnp.add, tally, self._of(step))

    def _of(self, step: Step) -> Any:
        action = self._space.unpack(step.action) if isinstance(self._space, Packed) else step.action
        measured = self._f(MeasuredStep(step.obs, action, step.reward, step.next_obs, step.metrics))
        return jax.tree.map(lambda x: jnp.asarray(x).astype(float), measured)


def measure_tallies(env: BaseEnv, f: Callable[[MeasuredStep], Any] | None) -> dict[str, Tally]:
    return {} if f is None else {MEASURED: Measure(env, f)}


class Objective:
    """What a search raises: the return, or the user's `fitness` of an episode."""

    def __init__(
        self,
        env: BaseEnv,
        policy: Policy,
        measure: Callable[[MeasuredStep], Any] | None,
        fitness: Callable[[FinishedEpisode], Any] | None,
    ) -> None:
        self.tallies, self._fitness = measure_tallies(env, measure), fitness
        if fitness is not None:
            _check_function("fitness", fitness, "lambda episode: episode.total_reward")
            one = Player(policy, env.max_steps, self.tallies).shapes().so_far
            with users_code("fitness" if self.tallies else "fitness, with no measure given,"):
                jax.eval_shape(self._fitness_of, one)

    @property
    def is_plain(self) -> bool:
        """Whether the return is all there is to it."""
        return self._fitness is None and not self.tallies

    def figures(self, played: Episode) -> dict[str, jax.Array]:
        """Of one episode: the user's `fitness`, and each scalar of `measured`, by its log name."""
        sums = by_name({MEASURED: played.tallies.get(MEASURED)})
        figures = {name: x for name, x in sums.items() if x.ndim == 0}
        return figures | ({FITNESS: self._fitness_of(played)} if self._fitness else {})

    def _fitness_of(self, played: Episode) -> jax.Array:
        """NaN if the episode failed, whatever the user's function says."""
        assert self._fitness is not None
        total, length, last_obs, tallies = played
        value = self._fitness(FinishedEpisode(total, length, last_obs, tallies.get(MEASURED)))
        if not isinstance(value, int | float) and getattr(value, "size", None) != 1:
            got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise JaxesError(f"it must return one number for one episode, not {got}")
        return jnp.where(jnp.isfinite(total), jnp.reshape(value, ()).astype(float), jnp.nan)


def _check_function(name: str, f: Any, example: str) -> None:
    if not callable(f):
        raise JaxesError(f"{name} must be a function, as in {example}, not {f!r}")
