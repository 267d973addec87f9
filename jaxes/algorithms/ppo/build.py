"""`jaxes.ppo`: from the user's arguments to an iteration."""

import functools
from typing import Any

import jax
import optax

from jaxes.algorithms.defaults import fill_in
from jaxes.algorithms.ppo.actor_critic import ActorCritic, Networks
from jaxes.algorithms.ppo.distributions import distribution_of
from jaxes.algorithms.ppo.iteration import PPO
from jaxes.algorithms.ppo.learner import Learner
from jaxes.algorithms.ppo.loss import Objective
from jaxes.algorithms.ppo.minibatches import check_sizes
from jaxes.errors import JaxesError, check_names
from jaxes.policies import GRU, MLP, Network, Policy
from jaxes.policies.observations import with_keys
from jaxes.rollouts import choose_devices, make_collector, make_evaluator
from jaxes.rollouts.engine import MOST_SHARED_WEIGHTS_IN_A_KERNEL, device_kind
from jaxes.settings.ppo import PPOSettings
from jaxes.settings.values import is_storable

_SCHEDULED = ("learning_rate", *Objective._fields)
_HIDDEN = (64, 64)


def ppo(
    env: Any,
    policy: Any = None,
    *,
    critic: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int | None = None,
    engine: str = "auto",
    mesh: jax.sharding.Mesh | None = None,
    axis_name: Any = None,
    tuned: bool = True,
    **settings: Any,
) -> PPO:
    """PPO on `env`, as a pure `init(key)` and `step(state)`.

    Whatever is left out is what `jaxes train --algo ppo` would use for this environment.

    Args:
        env: from `make_env`, or anything that it accepts.
        policy: a flax module, or a name such as "gru" for a built-in one of the tuned size.
        critic: a flax module with one output. If left out, a built-in policy gets a critic of
            its own shape, and the user's module gets an MLP, or a GRU if it is recurrent.
        optimizer: any optax optimizer, in place of Adam at `learning_rate`.
        max_steps: replaces the environment's own time limit.
        engine: "auto", "fused" or "vmap".
        mesh: the devices that divide the environments among them; all of them if left out.
        axis_name: in place of `mesh`, the axis of the `pmap` or `shard_map` that `init` and
            `step` run in.
        tuned: False ignores the settings that were tuned for the environment.
        **settings: the fields of `PPOSettings`, such as `num_envs`, `unroll` and `discount`.
            `policy_obs` and `critic_obs` are the keys of a Dict observation that each sees.
            Real numbers may be traced. `learning_rate`, `ratio_clip`, `value_clip`,
            `value_weight` and `entropy_weight` may be schedules of the iteration.
    """
    for name in sorted(settings.keys() & {"measure", "fitness"}):
        raise JaxesError(f"{name} is for the evolution strategies; for PPO, change the reward")
    check_names("setting", settings, vars(PPOSettings()))
    for name, value in settings.items():
        if callable(value) and name not in _SCHEDULED:
            raise JaxesError(f"{name} cannot be a schedule; only {', '.join(_SCHEDULED)} can")
    objects = {"critic": critic, "optimizer": optimizer}
    given: dict[str, Any] = settings | objects | {"max_steps": max_steps}
    env, module, settings, choices = fill_in(
        "ppo.toml", vars(PPOSettings()), env, policy, given | {"algo": "ppo"}, tuned
    )
    chosen = PPOSettings(**settings)
    if optimizer is not None and {"learning_rate", "learning_rate_decay"} & set(settings):
        raise JaxesError("optimizer brings its own learning rate; pass one or the other")
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise JaxesError(f"optimizer must be optax's, as in optax.adam(3e-4), not {optimizer!r}")
    if critic is not None and chosen.critic_hidden:
        raise JaxesError("critic brings its own layers; pass it or critic_hidden, not both")
    if critic is not None and chosen.shared_network:
        raise JaxesError("critic is a network of its own; pass it or shared_network, not both")
    custom = [k for k, v in settings.items() if not is_storable(v)]
    custom += [name for name, given in objects.items() if given is not None]

    fit = functools.partial(Policy, env, format=chosen.policy_format)
    fitted = fit(module, keys=chosen.policy_obs)
    distribution, judge = distribution_of(fitted.action_space), None
    if chosen.std_from_obs and not distribution.stds:
        raise JaxesError(f"{env.name} has no continuous actions; leave out std_from_obs")
    if not chosen.shared_network:
        network = _critic_for(fitted, chosen) if critic is None else critic
        judge = fit(network, 1, keys=chosen.critic_obs)
    networks = Networks(fitted, judge, distribution, chosen.initial_std, chosen.std_from_obs)
    devices = choose_devices(env, mesh, axis_name)
    check_sizes(chosen, networks.recurrent, devices.mesh.size if devices.mesh else 1)
    learner = Learner(networks, chosen, devices, optimizer, fused=engine != "vmap")

    def actor() -> ActorCritic:
        stats = networks.policy.empty_stats() if chosen.normalize_obs else None
        return ActorCritic(networks, networks.init(jax.random.key(0)), stats)

    is_small = networks.size <= MOST_SHARED_WEIGHTS_IN_A_KERNEL[device_kind()]
    collector = make_collector(env, engine, actor if is_small else None, chosen.unroll)
    evaluator = make_evaluator(env, networks.policy, engine, chosen.normalize_obs)
    placement = {"engine": engine, "mesh": mesh, "axis_name": axis_name}
    rebuild = functools.partial(ppo, env, policy=policy, tuned=tuned, **placement, **given)
    return PPO(tuple(custom), collector, learner, evaluator, rebuild, choices)


def _critic_for(policy: Policy, settings: PPOSettings) -> Network:
    """A built-in network like the policy's, with no convolutions if it sees no image."""
    network = policy.module
    plain = GRU if hasattr(network, "initial_carry") else MLP
    if not isinstance(network, Network):
        network = plain(hidden=_HIDDEN)
    elif settings.critic_obs:
        seen = jax.tree.leaves(with_keys(policy.observation_space, settings.critic_obs))
        if all(len(part.shape) < 2 for part in seen):
            network = plain(network.hidden, network.activation)
    return network.clone(hidden=settings.critic_hidden or network.hidden)
