"""One run in several processes.

Process 0 runs the whole loop, and owns the folder, the clock and the signals. The others repeat
its calls of the compiled programs, so they need no shared disk and cannot disagree with it.
"""

from collections.abc import Callable
from pathlib import Path

import jax

from jaxes.algorithms.protocol import Algorithm
from jaxes.policies import Agent
from jaxes.sharding.messages import errors_shared, is_leader, noticing_losses, receive, send
from jaxes.storage.arrays import Arrays, to_arrays
from jaxes.training.burst import Evaluations, Iterations, Plan
from jaxes.training.loading import to_agent
from jaxes.training.programs import Programs
from jaxes.training.record import Result
from jaxes.training.stopping import Stopping


def in_every_process(algo: Algorithm, lead: Callable[[], list[Result]]) -> list[Result]:
    """Run `lead` in process 0 while the others follow. All get its results."""
    if jax.process_count() == 1:
        return lead()
    if not is_leader():
        # A launcher signals every process, and process 0 needs the others in order to save.
        with Stopping(None):
            return _follow(algo)
    with errors_shared():
        results = lead()
    for result in results:
        fields = result._asdict()
        agent, folder = fields.pop("agent"), fields.pop("folder")
        if (last := fields.pop("last_agent")) is not None:
            send({"do": "last"}, to_arrays(last))
        send({"do": "result", "fields": fields, "folder": folder and str(folder)}, to_arrays(agent))
    send({"do": "finish"})
    return results


class SharedPrograms(Programs):
    """Process 0's programs. Each call is first sent to the other processes, which repeat it."""

    def __init__(self, algo: Algorithm, seed_count: int, eval_episodes: int) -> None:
        send({"do": "build", "sizes": (seed_count, eval_episodes)})
        super().__init__(algo, seed_count, eval_episodes)
        self._everyone_has: Arrays | None = None

    def init(self, seeds: list[int], agent: Agent | None) -> Arrays:
        send({"do": "init", "seeds": seeds}, None if agent is None else to_arrays(agent))
        with noticing_losses():
            return super().init(seeds, agent)

    def advance(
        self, states: Arrays, seeds: list[int], plans: list[Plan]
    ) -> tuple[Arrays, Iterations, Evaluations]:
        unknown = None if states is self._everyone_has else states
        send({"do": "advance", "seeds": seeds, "plans": plans}, unknown)
        with noticing_losses():
            self._everyone_has, run, judged = super().advance(states, seeds, plans)
        return self._everyone_has, run, judged

    def score(self, agent: Arrays, seed: int) -> float:
        send({"do": "score", "seed": seed}, agent)
        with noticing_losses():
            return super().score(agent, seed)


def _follow(algo: Algorithm) -> list[Result]:
    states: Arrays = {}
    results: list[Result] = []
    last: Agent | None = None
    while True:
        message, arrays = receive()
        with noticing_losses():
            match message:
                case {"do": "build", "sizes": sizes}:
                    programs = Programs(algo, *sizes)
                case {"do": "init", "seeds": seeds}:
                    programs.init(seeds, to_agent(arrays, algo.policy) if arrays else None)
                case {"do": "advance", "seeds": seeds, "plans": plans}:
                    states = programs.advance(arrays or states, seeds, plans)[0]
                case {"do": "score", "seed": seed}:
                    programs.score(arrays, seed)
                case {"do": "last"}:  # the next result's
                    last = to_agent(arrays, algo.policy)
                case {"do": "result", "fields": fields, "folder": folder}:
                    agent, path = to_agent(arrays, algo.policy), folder and Path(folder)
                    results.append(Result(**fields, agent=agent, folder=path, last_agent=last))
                    last = None
                case _:
                    return results
