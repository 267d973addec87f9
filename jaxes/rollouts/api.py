"""`rollout` and `evaluate`: the evaluator for users who bring their own search or agent."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import jax
import numpy as np

from jaxes.envs import make_env
from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError, check_count
from jaxes.policies import Agent, Network, Policy, RunningStats
from jaxes.rollouts.callback_errors import callback_errors
from jaxes.rollouts.choice import make_evaluator
from jaxes.rollouts.episode import Episode
from jaxes.rollouts.measures import MEASURED, MeasuredStep, measure_tallies
from jaxes.rollouts.members import Members
from jaxes.rollouts.results import Evaluation, Rollout, with_attributes
from jaxes.rollouts.tallies import MetricSums
from jaxes.settings.algorithm import as_keys
from jaxes.trees import is_key

# Folded into a scoring seed, so that its episodes are not those of training with that seed.
_SCORING_STREAM = 0x5C09E


def rollout(
    env: Any,
    policy: Any,
    params: Any,
    key: jax.Array,
    *,
    episodes: int = 1,
    max_steps: int | None = None,
    stats: RunningStats | None = None,
    engine: str = "auto",
    policy_obs: str | Sequence[str] = (),
    measure: Callable[[MeasuredStep], Any] | None = None,
) -> Rollout:
    """Play `episodes` with each member of `params` [member, ...], all on the same seeds.

    Observations reach the policy raw, unless `stats` (an agent's) are given. `measure(step)`
    gives a pytree, whose sums over each episode are the result's `measured`. This is pure, and
    works under `jax.jit`.
    """
    check_count("episodes", episodes)
    keys = as_keys("policy_obs", policy_obs)
    parts = map(_Key, (env, policy, measure))
    fitted, run = _prepare(*parts, max_steps, engine, stats is not None, keys=keys)
    _check_population(fitted, params)
    with callback_errors():
        played = run(params, stats, jax.random.split(typed_key(key), episodes))
    result = Rollout(played.total_reward, played.length, played.last_obs)
    return with_attributes(result, measured=played.tallies.get(MEASURED))


def evaluate(
    agent: Agent,
    env: Any,
    episodes: int = 128,
    *,
    seed: int = 0,
    max_steps: int | None = None,
    engine: str = "vmap",
    measure: Callable[[MeasuredStep], Any] | None = None,
) -> Evaluation:
    """Score an agent on seeds that no training run uses, by default on the stock `step`.

    The results are NumPy's, except under `jax.jit` or `jax.vmap`, over agents or over `seed`.
    """
    if not isinstance(agent, Agent):
        raise JaxesError(
            f"evaluate takes an agent, not a {type(agent).__name__}; "
            "for bare weights, make one with jaxes.Agent.from_params(env, policy, params)"
        )
    check_count("episodes", episodes)
    if not isinstance(seed, jax.core.Tracer):
        check_count("seed", seed, least=0)
    parts = map(_Key, (env, agent.policy.module, measure))
    view = {"keys": agent.policy.keys, "format": agent.policy.format}
    with_stats = agent.stats is not None
    fitted, run = _prepare(*parts, max_steps, engine, with_stats, True, **view)
    alone = fitted.alone(agent.params)
    _check_population(fitted, alone)
    key = jax.random.fold_in(jax.random.key(seed), _SCORING_STREAM)
    with callback_errors():
        played = jax.block_until_ready(run(alone, agent.stats, jax.random.split(key, episodes)))
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(played))
    returns, lengths, _, sums = jax.tree.map(
        lambda x: x[0] if is_traced else np.asarray(x)[0], played
    )
    if is_traced:
        result = Evaluation(returns.mean(), returns.std(), returns, lengths)
    else:
        returns = returns.astype(np.float64)
        result = Evaluation(float(returns.mean()), float(returns.std()), returns, lengths)
    return with_attributes(result, metrics=sums["metrics"], measured=sums.get(MEASURED))


def typed_key(key: jax.Array) -> jax.Array:
    """Accept `jax.random.PRNGKey` as well as `jax.random.key`."""
    if not hasattr(key, "dtype"):
        raise JaxesError(f"expected a random key such as jax.random.key(0), not {key!r}")
    return key if is_key(key) else jax.random.wrap_key_data(key)


def with_horizon(env: Any, max_steps: int | None) -> BaseEnv:
    made = make_env(env)
    if max_steps is None or max_steps == made.max_steps:
        return made
    check_count("max_steps", max_steps)
    return made.with_max_steps(max_steps)


class _Key:
    """An environment, module or function as a cache key. The user's own counts by identity, until
    an attribute of it is set."""

    def __init__(self, value: Any) -> None:
        self.value, self._real = value, jax.dtypes.canonicalize_dtype(float)
        self._parts = [value, *getattr(value, "__dict__", {}).values()]

    def __hash__(self) -> int:
        return hash((type(self.value), self._real))

    def __eq__(self, other: Any) -> bool:
        if isinstance(self.value, Network | str | MethodType):
            same = self.value == other.value
        else:
            same = list(map(id, self._parts)) == list(map(id, other._parts))
        return same and self._real == other._real


@functools.lru_cache(maxsize=16)
def _prepare(
    source: _Key,
    module: _Key,
    measure: _Key,
    max_steps: int | None,
    engine: str,
    with_stats: bool,
    with_metrics: bool = False,
    **view: Any,
) -> tuple[Policy, Callable[..., Episode]]:
    """Cached, so that calls in a Python loop compile once."""
    with jax.core.eval_context():
        env = with_horizon(source.value, max_steps)
        fitted = Policy(env, module.value, **view)
        tallies = measure_tallies(env, measure.value)
        tallies |= {"metrics": MetricSums(env)} if with_metrics else {}
        play = make_evaluator(env, fitted, engine, with_stats, tallies).play
        return fitted, jax.jit(lambda params, *rest: play(Members.of(fitted, params), *rest))


def _check_population(policy: Policy, params: Any) -> None:
    wanted = dict(jax.tree.leaves_with_path(policy.param_shapes))
    given = dict(jax.tree.leaves_with_path(params))
    if wanted and all(path in given and given[path].shape == wanted[path].shape for path in wanted):
        raise JaxesError("params need a leading member axis; for one policy add it with x[None]")
    policy.check_params(params, leading=1)
