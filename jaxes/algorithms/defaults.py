"""The arguments that a user leaves out of `jaxes.es` or `jaxes.ppo`, as the command fills them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxes.envs import make_env
from jaxes.envs.protocol import BaseEnv
from jaxes.errors import check_choice
from jaxes.policies import NETWORKS
from jaxes.rollouts import with_horizon
from jaxes.settings.run import NETWORK_FIELDS, Setup
from jaxes.settings.tuning import tuned_values

# An object of the user's takes the place of these tuned settings.
_REPLACED_BY = {"optimizer": ("learning_rate", "learning_rate_decay"), "critic": ("critic_hidden",)}
# A schedule is followed as it is written, with no tuned decay on top.
_DECAY_OF = {
    "sigma": "sigma_decay",
    "learning_rate": "learning_rate_decay",
    "entropy_weight": "entropy_decay",
}


class Choices(NamedTuple):
    """The arguments that the user gave, as opposed to those that were filled in."""

    facts: dict[str, Any]  # as the tuned rules read them, under the names of the flags
    has_network: bool  # a module was given, and not only a name such as "gru"


class Filled(NamedTuple):
    env: BaseEnv
    policy: Any
    settings: dict[str, Any]
    choices: Choices


def fill_in(
    rules: str,
    fields: Mapping[str, Any],
    env: Any,
    policy: Any,
    given: Mapping[str, Any],
    tuned: bool,
) -> Filled:
    """The environment, the network and the settings among `fields`, with `given` over `rules`.

    `given` may also hold `algo`, `max_steps` and objects such as `optimizer`. None counts as left
    out, except where it is the field's own default, and so means "off".
    Unless `tuned`, only the rules that hold for every environment apply.
    """
    env = make_env(env)
    can_be_off = {name for name, default in fields.items() if default is None}
    facts = {k: v for k, v in given.items() if v is not None or k in can_be_off}
    if tuned:
        facts |= {"env": env.name} | ({"env_args": env.args} if env.args else {})
    has_network = not isinstance(policy, str | None)
    if has_network:
        names = {network: name for name, network in NETWORKS.items()}
        facts["policy"] = names.get(type(policy), "custom")
    elif policy is not None:
        check_choice("policy", policy, NETWORKS)
        facts["policy"] = policy

    replaced = {name for own, names in _REPLACED_BY.items() if own in facts for name in names}
    replaced |= {decay for name, decay in _DECAY_OF.items() if callable(facts.get(name))}
    values = {k: v for k, v in tuned_values(rules, facts).items() if k not in replaced} | facts
    if not has_network:
        sizes = {name: values[name] for name in NETWORK_FIELDS if name in values}
        policy = NETWORKS[values.get("policy", Setup.policy)](**sizes)
    settings = {name: value for name, value in values.items() if name in fields}
    env = with_horizon(env, values.get("max_steps"))
    return Filled(env, policy, settings, Choices(facts, has_network))
