"""A 256x256 MLP on Pendulum, with low-rank and dense noise."""

import functools
import os
from collections.abc import Iterator

from benchmarks.es import Work, with_evosax, with_jaxes
from benchmarks.harness import Comparison, Contender


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    # At 256 members a process's memory is mostly JAX itself; at 16,384 it is mostly the population.
    for population, steps in ((256, 200), (16_384, 10)) if on_cpu else ((256, 200), (4096, 200)):
        work = Work("gymnax:Pendulum-v1", {}, (256, 256), population, 1, steps)
        ours = functools.partial(with_jaxes, work, "auto")
        evosax = functools.partial(with_evosax, work)
        contenders = [
            Contender("jaxes, rank 1", functools.partial(ours, rank=1), is_peer=False),
            Contender("jaxes, dense", ours, is_peer=False),
            Contender("evosax", evosax),
        ]
        if on_cpu:
            devices = 2 ** ((os.cpu_count() or 1).bit_length() - 1)
            contenders.append(Contender("evosax, a device per core", evosax, cpu_devices=devices))
        yield Comparison(f"low-rank/population-{population}", contenders)
