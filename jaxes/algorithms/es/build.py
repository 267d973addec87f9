"""`jaxes.es`: from the user's arguments to a generation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import optax

from jaxes.algorithms.defaults import fill_in
from jaxes.algorithms.es.assembly import make_strategy, refuse_unused
from jaxes.algorithms.es.catalogue import find_strategy, strategy_names
from jaxes.algorithms.es.footprint import check_episodes_fit
from jaxes.algorithms.es.generation import ES
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.algorithms.es.reference import RandomPlay, Recorder
from jaxes.errors import JaxesError, check_names
from jaxes.policies import Policy
from jaxes.policies.low_rank import LowRankPolicy
from jaxes.rollouts import Tally, choose_devices, make_evaluator
from jaxes.rollouts.measures import FinishedEpisode, MeasuredStep, Objective
from jaxes.rollouts.tallies import ObservationMoments
from jaxes.settings.es import ESSettings
from jaxes.settings.values import is_storable


def es(
    env: Any,
    policy: Any = None,
    strategy: str | type = "openai-es",
    *,
    population: int | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    sigma: Any = None,
    optimizer: optax.GradientTransformation | None = None,
    mutation: str | None = None,
    rank: int | None = None,
    measure: Callable[[MeasuredStep], Any] | None = None,
    fitness: Callable[[FinishedEpisode], Any] | None = None,
    engine: str = "auto",
    mesh: jax.sharding.Mesh | None = None,
    axis_name: Any = None,
    tuned: bool = True,
    **settings: Any,
) -> ES:
    """An evolution strategy on `env`, as a pure `init(key)` and `step(state)`.

    Whatever is left out is what `jaxes train` would use for this environment and strategy.

    Args:
        env: from `make_env`, or anything that it accepts.
        policy: a flax module, or a name such as "gru" for a built-in one of the tuned size.
        strategy: a name such as "cma-es", or an evosax algorithm class.
        population: members in each generation.
        episodes: how many each member plays.
        max_steps: replaces the environment's own time limit.
        sigma: the noise on each weight, as a number or a schedule.
        optimizer: any optax optimizer, in place of Adam at `learning_rate`.
        mutation: "plain", or a safe mutation such as "sm-g-sum".
        rank: of the noise on each matrix; dense if left out.
        measure: a function of a step, whose results are summed over each episode. The step has
            `obs`, `action`, `reward`, `next_obs` and the environment's `metrics`.
        fitness: the number to raise in place of the return, as a function of an episode, which
            has `total_reward`, `length`, `last_obs` and `measured`. It also picks the best agent.
        engine: "auto", "fused" or "vmap".
        mesh: the devices that divide the population among them; all of them if left out.
        axis_name: in place of `mesh`, the axis of the `pmap` or `shard_map` that `step` runs in.
        tuned: False ignores the settings that were tuned for the environment.
        **settings: the other fields of `ESSettings`. Real numbers may be traced.
            A setting that the strategy would ignore is an error.
    """
    name, algorithm = find_strategy(strategy)
    check_names("setting", settings, vars(ESSettings()))
    settings |= {"population": population, "episodes": episodes, "sigma": sigma}
    settings |= {"mutation": mutation, "rank": rank}
    objects = {"optimizer": optimizer, "measure": measure, "fitness": fitness}
    settings |= {"max_steps": max_steps} | objects
    env, module, given, choices = fill_in(
        "es.toml", vars(ESSettings()), env, policy, settings | {"algo": name}, tuned
    )
    chosen = ESSettings(**given)
    refuse_unused(name, algorithm, chosen, optimizer)

    view: dict[str, Any] = {"keys": chosen.policy_obs, "format": chosen.policy_format}
    fitted = Policy(env, module, **view)
    if not fitted.size:
        raise JaxesError(f"{type(module).__name__} has no weights to train; give it a layer")
    low_rank = LowRankPolicy(env, module, chosen.rank, **view) if chosen.rank else None
    player, objective = low_rank or fitted, Objective(env, fitted, measure, fitness)
    tallies = _tallies(fitted, chosen) | objective.tallies

    check_episodes_fit(env, player, tallies, chosen)
    search = make_strategy(name, algorithm, fitted.size, chosen, optimizer, low_rank)
    evaluator = make_evaluator(env, player, engine, chosen.normalize_obs, tallies, chosen.chunk)
    random_play = None
    if "reference" in tallies:
        random_play = RandomPlay(env, fitted, chosen.references, engine, chosen.normalize_obs)

    custom = [key for key, value in given.items() if not is_storable(value)]
    custom += [part for part, own in objects.items() if own is not None]
    custom += ["strategy"] if name not in strategy_names() else []
    placement: dict[str, Any] = {"engine": engine, "mesh": mesh, "axis_name": axis_name}
    rebuild = functools.partial(
        es, env, policy=policy, strategy=strategy, tuned=tuned, **placement, **settings
    )
    devices = choose_devices(env, mesh, axis_name)
    if isinstance(search, OpenAIES):
        search = dataclasses.replace(search, devices=devices)
    parts = (fitted, search, evaluator, random_play, objective, devices)
    return ES(name, chosen, tuple(custom), *parts, rebuild, choices)


def _tallies(policy: Policy, chosen: ESSettings) -> dict[str, Tally]:
    """What each episode accumulates beside its return."""
    tallies: dict[str, Tally] = {}
    if chosen.normalize_obs:
        tallies["moments"] = ObservationMoments(policy)
    if chosen.mutation != "plain":
        tallies["reference"] = Recorder.of(policy, chosen.references)
    return tallies
