import flax.linen as nn
import optax
import pytest
from evosax import algorithms

from jaxes import JaxesError
from jaxes.algorithms.es import resolve_strategy, strategy_names
from jaxes.algorithms.es.mutations import MUTATIONS
from jaxes.algorithms.es.shaping import SHAPINGS
from jaxes.policies import MLP
from jaxes.rollouts import memory
from jaxes.settings import es as settings
from jaxes.training.configure import with_tuned
from tests.algorithms.es.probes import small_es


class Weightless(nn.Module):
    def __call__(self, obs):
        return obs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"population": 15}, "even population, not 15; use 14 or 16"),
        ({"population": 15, "strategy": "pgpe"}, "use 14 or 16"),
        ({"population": 15, "strategy": "esmc"}, "use 14 or 16"),
        ({"population": 1}, "at least 2"),
        ({"sigma": 0}, "sigma must be a number above 0"),
        ({"sigma": "big"}, "sigma must be a number"),
        ({"sigma_decay": optax.constant_schedule(1)}, "must be a number"),
        ({"sigm": 0.1}, "did you mean 'sigma'"),
        ({"strategy": "cma"}, "did you mean 'cma-es'"),
        ({"strategy": int}, "or an evosax class"),
        ({"strategy": "persistent-es"}, "truncated unrolls"),
        ({"strategy": "noise-reuse-es"}, "truncated unrolls"),
        ({"strategy": algorithms.SV_Open_ES}, "several populations"),
        ({"strategy": "sv-cma-es"}, "several populations"),
        ({"mutation": "sm-g"}, "did you mean"),
        ({"mutation": "sm-r", "rank": 1}, "low-rank noise cannot be combined with sm-r"),
        ({"mutation": "sm-r", "strategy": "cma-es"}, "use openai-es or simple-ga"),
        ({"rank": 1, "strategy": "pgpe"}, "pgpe would ignore rank"),
        ({"learning_rate": 0.3, "strategy": "cma-es"}, "cma-es would ignore learning_rate"),
        ({"learning_rate": 0.3, "strategy": "snes"}, "snes would ignore learning_rate"),
        ({"sigma": optax.constant_schedule(1), "strategy": "cma-es"}, "ignore sigma schedule"),
        ({"optimizer": optax.sgd(1), "strategy": "simple-ga"}, "ignore optimizer"),
        ({"optimizer": optax.sgd(1), "learning_rate": 0.3}, "one or the other"),
        ({"optimizer": "adam"}, "must be optax's"),
        ({"references": 5}, "use a safe mutation"),
        ({"search_rounds": 3, "mutation": "sm-g-so"}, "sm-r or sm-r-layer"),
        ({"strategy_args": {"std_lr": 1}}, "openai-es would ignore strategy_args"),
        ({"strategy_args": {"stdlr": 1}, "strategy": "pgpe"}, "did you mean 'std_lr'"),
        ({"strategy_args": {"std_lr": "x"}, "strategy": "pgpe"}, "must be a number"),
        ({"strategy_args": {"num_diff": "x"}, "strategy": "differential-evolution"}, "a number"),
        ({"strategy_args": {"elite_ratio": 2}, "strategy": "simple-ga"}, "at most 1"),
        ({"strategy_args": {"subspace_dims": 99}, "strategy": "asebo"}, "strategy_args"),
        ({"strategy_args": {"params_path": "x.pkl"}, "strategy": "learned-es"}, "params_path"),
        ({"policy": Weightless()}, "no weights"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    with pytest.raises(JaxesError, match=message) as error:
        small_es(**arguments)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "cma-es", "policy": MLP((256, 256))}, "sep-cma-es or lm-ma-es"),
        ({"strategy": "xnes", "policy": MLP((192, 192)), "population": 256}, "sep-cma-es"),
        ({"strategy": "pgpe", "policy": MLP((256, 256)), "population": 10**5}, "smaller pop"),
        ({"policy": MLP((10**5, 10**5))}, "narrower layers"),
        ({"policy": MLP((4000, 4000)), "mutation": "sm-g-abs"}, "lower references"),
        ({"population": 10**9}, "a population of 1,000,000,000"),
        ({"episodes": 10**9}, "1,000,000,000 episodes"),
    ],
)
def test_a_job_too_large_for_memory_is_refused(monkeypatch, arguments, message):
    monkeypatch.setattr(memory, "device_bytes", lambda: 16 * 2**30)
    with pytest.raises(JaxesError, match=f"GiB.*{message}|{message}.*GiB"):
        small_es(**arguments)


@pytest.mark.parametrize(
    ("strategy", "population"), [("sep-cma-es", 256), ("lm-ma-es", 256), ("openai-es", 10**6)]
)
def test_what_those_errors_suggest_is_accepted(monkeypatch, strategy, population):
    monkeypatch.setattr(memory, "device_bytes", lambda: 16 * 2**30)
    assert (
        small_es(policy=MLP((256, 256)), strategy=strategy, population=population).name == strategy
    )


def test_every_algorithm_of_evosax_is_offered_or_refused_with_a_reason():
    offered, refused = set(), 0
    for spelling, algorithm in algorithms.algorithms.items():
        try:
            offered |= {resolve_strategy(spelling), resolve_strategy(algorithm)}
        except JaxesError as error:
            refused += "cannot train a policy" in str(error)
    assert offered | {"openai-es"} == set(strategy_names())
    assert len(offered) + refused == len(algorithms.algorithms)


def test_python_objects_are_listed_as_custom():
    algo = small_es(sigma=optax.constant_schedule(0.1), optimizer=optax.sgd(0.1), episodes=2)
    assert algo.custom == ("sigma", "optimizer")


def test_the_settings_name_what_exists():
    assert ("plain", *MUTATIONS) == settings.MUTATIONS
    assert tuple(SHAPINGS) == settings.SHAPINGS


@pytest.mark.parametrize("strategy", strategy_names())
def test_tuned_settings_are_ones_that_the_strategy_uses(strategy):
    tuned = {}
    for name in ("gymnax:Pendulum-v1", "gymnax:Breakout-MinAtar", "brax:ant"):
        tuned |= with_tuned({"env": name, "algo": strategy}, name).algorithm
    assert small_es(strategy=strategy, **tuned | {"population": 16}).name == strategy
