import dataclasses

import pytest

import jaxes
from jaxes.algorithms.table import ALGORITHMS, Entry, algorithm_names, resolve_algorithm
from jaxes.settings.algorithm import AlgorithmSettings
from jaxes.training.configure import check_given, with_tuned
from jaxes.training.from_config import build_algorithm
from tests.scripted import Scripted, age


@dataclasses.dataclass(frozen=True)
class CountingSettings(AlgorithmSettings):
    steps: int = 1

    population, restarts = 1, 0  # not settings: `Scripted` reads them


class Counting(Scripted):
    name, custom = "counting", ()


def counting(env, policy, engine, **settings):
    chosen = CountingSettings(**settings)
    return Counting(env_steps=chosen.steps, settings=chosen)


def test_a_new_algorithm_is_one_entry(tmp_path, monkeypatch):
    entry = Entry("counting", CountingSettings, f"{__name__}:counting")
    monkeypatch.setitem(ALGORITHMS, "counting", entry)
    assert algorithm_names()[-1] == "counting"
    with pytest.raises(jaxes.JaxesError, match="did you mean 'counting'"):
        resolve_algorithm("countng")
    with pytest.raises(jaxes.JaxesError, match="steps is a setting of counting, not of ppo"):
        check_given({"env": "Pendulum-v1", "algo": "ppo", "steps": 2})

    given = check_given({"env": "Pendulum-v1", "algo": "Counting", "steps": "5"})
    jaxes.train(build_algorithm(with_tuned(given, "gymnax:Pendulum-v1")), 2, tmp_path)
    assert jaxes.resume(tmp_path, iterations=3).env_steps == 15
    assert age(jaxes.load(tmp_path)) == 3
