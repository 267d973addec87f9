"""The user's own tasks: outside suites, the cost of `measure=`, and MAP-Elites."""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

from benchmarks.engines import repeated
from benchmarks.es import HEALTHY
from benchmarks.harness import Comparison, Contender

# By the package that each needs: its names in scripts/suites.py for the task and the policy.
SUITES = {
    "xminigrid": ("XLand", None),
    "pgx": ("Game2048", "Masked"),
    "craftax": ("craftax_classic", None),
}


def on_suite(package: str, algo: str, engine: str) -> Iterator[tuple[float, None]]:
    import jaxes
    from scripts import suites

    env, policy = (name and getattr(suites, name)() for name in SUITES[package])
    yield from repeated(getattr(jaxes, algo)(env, policy, max_steps=200, engine=engine))


def on_ant(measured: bool) -> Iterator[tuple[float, None]]:
    import jaxes

    measure = (lambda step: (step.action**2).sum()) if measured else None
    yield from repeated(jaxes.es(jaxes.make_env("brax:ant", **HEALTHY), measure=measure))


def map_elites(engine: str) -> Iterator[tuple[float, None]]:
    from scripts.map_elites import BATCH, generations

    return ((BATCH, None) for _ in generations(engine))


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    def beside_vmap(run: Any, *arguments: str) -> list[Contender]:
        auto, plain = (functools.partial(run, *arguments, name) for name in ("auto", "vmap"))
        return [Contender("auto", auto, False), Contender("vmap", plain)]

    for package in filter(importlib.util.find_spec, SUITES):
        for algo in ("es", "ppo"):
            yield Comparison(f"suite/{algo}/{package}", beside_vmap(on_suite, package, algo))
    measured, plain = (functools.partial(on_ant, flag) for flag in (True, False))
    contenders = [Contender("with measure", measured, False), Contender("without", plain)]
    yield Comparison("measure/ant", contenders)
    if importlib.util.find_spec("ribs"):
        yield Comparison("map-elites/ant", beside_vmap(map_elites), unit="evaluations")
