"""`jaxes.es`: from the user's arguments to a generation."""

import functools
from typing import Any

import jax
import optax

from jaxes.algorithms.defaults import fill_in
from jaxes.algorithms.es import evosax_build
from jaxes.algorithms.es.catalogue import find_strategy, strategy_names
from jaxes.algorithms.es.footprint import check_episodes_fit, check_search_fits
from jaxes.algorithms.es.generation import ES
from jaxes.algorithms.es.low_rank_es import LowRankES
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.algorithms.es.reference import RandomPlay, Recorder
from jaxes.algorithms.es.shaping import SHAPINGS
from jaxes.algorithms.es.strategy import Strategy
from jaxes.algorithms.schedules import decaying
from jaxes.errors import JaxesError, check_names
from jaxes.policies import Policy
from jaxes.policies.low_rank import LowRankPolicy
from jaxes.rollouts import Tally, choose_devices, make_evaluator
from jaxes.rollouts.tallies import ObservationMoments
from jaxes.settings.es import ESSettings
from jaxes.settings.values import is_storable

_ADAM = {"learning_rate", "learning_rate_decay"}
_ALL_USE = {"population", "episodes", "sigma", "normalize_obs", "chunk", "restarts", "patience"}
_ALL_USE |= {"policy_obs", "policy_format"}
_OPENAI_USES = _ADAM | {"optimizer", "weight_decay", "shaping", "mutation", "rank"}
_OPENAI_USES |= {"sigma schedule", "sigma_decay", "decay_iterations"}
_WHO_USES = {
    "mutation": "openai-es or simple-ga",
    "references": "a safe mutation",
    "search_rounds": "the mutation sm-r or sm-r-layer",
    "strategy_args": "one of evosax's strategies",
}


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
    settings |= {"max_steps": max_steps, "optimizer": optimizer}
    env, module, given, choices = fill_in(
        "es.toml", vars(ESSettings()), env, policy, settings | {"algo": name}, tuned
    )
    chosen = ESSettings(**given)
    used = _OPENAI_USES if algorithm is None else evosax_build.settings_used(algorithm)
    _refuse_unused(name, used, chosen, optimizer)

    view: dict[str, Any] = {"keys": chosen.policy_obs, "format": chosen.policy_format}
    fitted = player = Policy(env, module, **view)
    if not fitted.size:
        raise JaxesError(f"{type(module).__name__} has no weights to train; give it a layer")
    if chosen.rank:
        player = LowRankPolicy(env, module, chosen.rank, **view)
    tallies = _tallies(fitted, chosen)

    check_episodes_fit(env, player, tallies, chosen)
    update_rule = _optimizer(chosen, optimizer) if used >= _ADAM else optimizer
    search = _search(name, algorithm, player, chosen, update_rule)
    check_search_fits(name, search, fitted.size, chosen.population)
    evaluator = make_evaluator(env, player, engine, chosen.normalize_obs, tallies, chosen.chunk)
    random_play = None
    if "reference" in tallies:
        random_play = RandomPlay(env, fitted, chosen.references, engine, chosen.normalize_obs)

    custom = [key for key, value in given.items() if not is_storable(value)]
    custom += ["optimizer"] if optimizer is not None else []
    custom += ["strategy"] if name not in strategy_names() else []
    placement: dict[str, Any] = {"engine": engine, "mesh": mesh, "axis_name": axis_name}
    rebuild = functools.partial(
        es, env, policy=policy, strategy=strategy, tuned=tuned, **placement, **settings
    )
    devices = choose_devices(env, mesh, axis_name)
    parts = (fitted, search, evaluator, random_play, devices)
    return ES(name, chosen, tuple(custom), *parts, rebuild, choices)


def _tallies(policy: Policy, chosen: ESSettings) -> dict[str, Tally]:
    """What each episode accumulates beside its return."""
    tallies: dict[str, Tally] = {}
    if chosen.normalize_obs:
        tallies["moments"] = ObservationMoments(policy)
    if chosen.mutation != "plain":
        tallies["reference"] = Recorder.of(policy, chosen.references)
    return tallies


def _search(
    name: str, algorithm: type | None, player: Policy, chosen: ESSettings, optimizer: Any
) -> Strategy:
    sigma = decaying(chosen.sigma, chosen.sigma_decay, chosen.decay_iterations)
    if algorithm is not None:
        return evosax_build.build_evosax(name, algorithm, player.size, chosen, sigma, optimizer)
    parts = (chosen.population, sigma, optimizer, SHAPINGS[chosen.shaping])
    return LowRankES(*parts, player) if isinstance(player, LowRankPolicy) else OpenAIES(*parts)


def _optimizer(chosen: ESSettings, own: Any) -> optax.GradientTransformation:
    rate = decaying(chosen.learning_rate, chosen.learning_rate_decay, chosen.decay_iterations)
    penalty = optax.add_decayed_weights(chosen.weight_decay)
    return optax.chain(penalty, optax.adam(rate) if own is None else own)


def _refuse_unused(name: str, used: set[str], chosen: ESSettings, optimizer: Any) -> None:
    defaults = vars(ESSettings())
    changed = [k for k, v in vars(chosen).items() if not (is_storable(v) and v == defaults[k])]
    if optimizer is not None:
        if not isinstance(optimizer, optax.GradientTransformation):
            raise JaxesError(
                f"optimizer must be optax's, as in optax.adam(0.01), not {optimizer!r}"
            )
        if _ADAM.intersection(changed):
            raise JaxesError("optimizer brings its own learning rate; pass one or the other")
        changed.append("optimizer")
    if callable(chosen.sigma):
        changed.append("sigma schedule")
    used = used | _ALL_USE
    if chosen.mutation != "plain":
        used |= {"references", "search_rounds"} if "sm-r" in chosen.mutation else {"references"}
    for setting in changed:
        if setting not in used:
            user = _WHO_USES.get(setting, "openai-es")
            raise JaxesError(f"{name} would ignore {setting}; leave it out, or use {user}")
