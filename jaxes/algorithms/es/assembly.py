"""From a strategy's name and settings to a `Strategy`, for `jaxes.es` and `jaxes.search`."""

from typing import Any

import optax

from jaxes.algorithms.es import evosax_build
from jaxes.algorithms.es.footprint import check_search_fits
from jaxes.algorithms.es.low_rank_es import LowRankES
from jaxes.algorithms.es.openai_es import OpenAIES
from jaxes.algorithms.es.shaping import SHAPINGS
from jaxes.algorithms.es.strategy import Strategy
from jaxes.algorithms.schedules import decaying
from jaxes.errors import JaxesError
from jaxes.policies.low_rank import LowRankPolicy
from jaxes.settings.es import ESSettings
from jaxes.settings.values import is_storable

_ADAM = {"learning_rate", "learning_rate_decay"}
_ALL_USE = {
    "population",
    "episodes",
    "sigma",
    "normalize_obs",
    "chunk",
    "restarts",
    "restart_below",
    "patience",
}
_ALL_USE |= {"policy_obs", "policy_format"}
_OPENAI_USES = _ADAM | {"optimizer", "weight_decay", "shaping", "mutation", "rank"}
_OPENAI_USES |= {"sigma schedule", "sigma_decay", "decay_iterations"}
_WHO_USES = {
    "mutation": "openai-es or simple-ga",
    "references": "a safe mutation",
    "search_rounds": "the mutation sm-r or sm-r-layer",
    "strategy_args": "one of evosax's strategies",
}


def make_strategy(
    name: str,
    algorithm: type | None,
    size: int,
    chosen: ESSettings,
    optimizer: Any,
    low_rank: LowRankPolicy | None = None,
) -> Strategy:
    """A search over `size` weights. `name` and `algorithm` are as `find_strategy` gives them."""
    sigma = decaying(chosen.sigma, chosen.sigma_decay, chosen.decay_iterations)
    if _settings_used(algorithm) >= _ADAM:
        optimizer = _optimizer(chosen, optimizer)
    strategy: Strategy
    if algorithm is not None:
        strategy = evosax_build.build_evosax(name, algorithm, size, chosen, sigma, optimizer)
    else:
        parts = (chosen.population, sigma, optimizer, SHAPINGS[chosen.shaping])
        strategy = LowRankES(*parts, low_rank) if low_rank else OpenAIES(*parts)
    check_search_fits(name, strategy, size, chosen.population)
    return strategy


def _settings_used(algorithm: type | None) -> set[str]:
    return _OPENAI_USES if algorithm is None else evosax_build.settings_used(algorithm)


def _optimizer(chosen: ESSettings, own: Any) -> optax.GradientTransformation:
    rate = decaying(chosen.learning_rate, chosen.learning_rate_decay, chosen.decay_iterations)
    penalty = optax.add_decayed_weights(chosen.weight_decay)
    return optax.chain(penalty, optax.adam(rate) if own is None else own)


def refuse_unused(name: str, algorithm: type | None, chosen: ESSettings, optimizer: Any) -> None:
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
    used = _settings_used(algorithm) | _ALL_USE
    if chosen.mutation != "plain":
        used |= {"references", "search_rounds"} if "sm-r" in chosen.mutation else {"references"}
    for setting in changed:
        if setting not in used:
            user = _WHO_USES.get(setting, "openai-es")
            raise JaxesError(f"{name} would ignore {setting}; leave it out, or use {user}")
