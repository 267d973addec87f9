"""From a config to the objects that it names, and back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from jaxes.algorithms import table
from jaxes.algorithms.protocol import Algorithm, choices_of
from jaxes.envs import make_env, registry
from jaxes.envs.protocol import BaseEnv
from jaxes.errors import JaxesError, check_choice
from jaxes.policies import NETWORKS, Network
from jaxes.policies.own import own_policy
from jaxes.rollouts import ENGINES, with_horizon
from jaxes.settings import sources
from jaxes.settings.run import NETWORK_FIELDS, LoopSettings, Setup
from jaxes.settings.values import guess, is_storable, storable
from jaxes.storage.config import Config
from jaxes.training.configure import INHERITED

_FLAX_OR_FITTED = {"parent", "name", "outputs"}


def build_env(setup: Setup, stored: bool = False, own: Any = None) -> BaseEnv:
    """The environment. Only a `stored` run's may have arguments that have no effect.

    `own` is the user's: one that is made already, or the FILE.py:NAME that the user has typed.
    """
    if own is not None:
        env: Any = make_env(own, **setup.env_args) if isinstance(own, str) else own
        if setup.env == "gym:lambda" and env.family == "gym":  # the function has a name now
            env = dataclasses.replace(env, name=setup.env)
        if env.name != setup.env:
            raise JaxesError(f"the run was trained on {setup.env}, and {own} is {env.name}")
        return with_horizon(env, setup.max_steps)
    name = registry.resolve_name(setup.env)  # which, unlike `make_env`, never imports a module
    env = registry.build_env(name, setup.env_args) if stored else make_env(name, **setup.env_args)
    return with_horizon(env, setup.max_steps)


def build_network(setup: Setup) -> Network:
    check_choice("policy", setup.policy, NETWORKS)
    network = NETWORKS[setup.policy]
    given = {k: v for k, v in vars(setup).items() if k in NETWORK_FIELDS and v is not None}
    for name in given:
        if name not in _network_fields(network):
            raise JaxesError(f"the {setup.policy} policy has no {name}; use conv, or leave it out")
    return network(**given)


def build_algorithm(
    config: Config, stored: bool = False, own: Mapping[str, Any] | None = None
) -> Algorithm:
    """`own` has the FILE.py:NAME that the user has typed for each part. `env` may be made."""
    setup, own = config.setup, dict(own or {})
    setup.check_buildable(own)
    check_choice("engine", setup.engine, ENGINES)
    network = None if "policy" in own else build_network(setup)  # its mistakes are found quickly
    env = build_env(setup, stored, own.pop("env", None))
    if "policy" in own:
        network = own_policy(own.pop("policy"), env)
    settings = config.algorithm | {part: sources.load(source) for part, source in own.items()}
    return table.build(setup.algo, env, network, engine=setup.engine, **settings)


def as_stored(algo: Algorithm, stored: Config) -> Algorithm:
    """`algo` with a stored run's values for all that the user left out, whatever is tuned today."""
    if choices_of(algo) is None or stored.setup.algo != algo.name.lower():
        return algo
    had = vars(type(algo.settings)(**stored.algorithm)) | {"max_steps": stored.setup.max_steps}
    return _where_left_out(algo, stored.setup, had)


def as_started_from(algo: Algorithm, origin: Config) -> Algorithm:
    """`algo` with the network and inputs of the run `origin`, where the user left them out."""
    had = {name: value for name, value in origin.algorithm.items() if name in INHERITED}
    return _where_left_out(algo, origin.setup, had)


def _where_left_out(algo: Algorithm, setup: Setup, had: Mapping[str, Any]) -> Algorithm:
    """`algo` with `setup`'s network and the settings `had`, but for those that the user chose."""
    if (choices := choices_of(algo)) is None:
        return algo
    has = vars(algo.settings) | {"max_steps": algo.env.max_steps}
    changes = {k: v for k, v in had.items() if k not in choices.facts and v != has[k]}
    is_ours = not choices.has_network and "policy" not in setup.custom
    if is_ours and choices.facts.get("policy", setup.policy) == setup.policy:
        network = build_network(setup)
        changes |= {} if network == algo.policy.module else {"policy": network}
    return algo.rebuild(**changes) if changes else algo


def describe(
    algo: Algorithm, loop: LoopSettings, init_from: str | None, named: tuple[str, ...]
) -> Config:
    """The config that repeats a run of `algo`, with every default filled in."""
    env, module = algo.env, algo.policy.module
    custom = list(algo.custom)
    env_args = {name: value for name, value in env.args.items() if _survives_a_file(value)}
    if env.is_custom or len(env_args) < len(env.args):
        custom.append("env")
    names = {network: name for name, network in NETWORKS.items()}
    fields: dict[str, Any] = {}
    if type(module) in names:
        fields = {name: getattr(module, name) for name in _network_fields(type(module))}
    else:
        custom.append("policy")
    setup = Setup(
        env=env.name,
        env_args=env_args,
        max_steps=env.max_steps,
        algo=algo.name.lower(),
        policy=names.get(type(module), type(module).__name__),
        **fields,
        init_from=init_from,
        engine=algo.engine.name,
        x64=jax.enable_x64.value,
        custom=tuple(custom),
        sources=tuple(entry for entry in named if entry.partition("=")[0] in custom),
    )
    settings = {k: v for k, v in vars(algo.settings).items() if k not in custom}
    if loop.eval_every is None:
        every = algo.settings.evaluation_interval(loop.eval_episodes)
        loop = dataclasses.replace(loop, eval_every=every)
    return Config(setup, loop, settings)


def _network_fields(network: type[Network]) -> list[str]:
    return [f.name for f in dataclasses.fields(network) if f.name not in _FLAX_OR_FITTED]


def _survives_a_file(value: Any) -> bool:
    """Whether a config file would give `value` back unchanged."""
    same = tuple(value) if isinstance(value, list) else value
    return is_storable(value) and bool(guess(storable(value)) == same)
