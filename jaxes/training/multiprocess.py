"""One run in several processes.

Process 0 runs the whole loop, and owns the folder, the clock and the signals. The others repeat
its calls of the compiled programs, so they need no shared disk and cannot disagree with it.
"""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import jax

from jaxes.algorithms.protocol import Algorithm, Restartable
from jaxes.policies import Agent
from jaxes.sharding.messages import errors_shared, is_leader, noticing_losses, receive, send
from jaxes.storage.arrays import Arrays, to_arrays
from jaxes.training.burst import Evaluations, Iterations, Plan
from jaxes.training.loading import to_agent
from jaxes.training.programs import Stepper
from jaxes.training.result import Result


def together(algo: Algorithm, lead: Callable[[], list[Result]]) -> list[Result]:
    """Run `lead` in process 0 while the others follow. All get its results."""
    if jax.process_count() == 1:
        return lead()
    if not is_leader():
        with _deaf_to_signals():
            return _follow(algo)
    with errors_shared():
        results = lead()
    for result in results:
        fields = result._replace(folder=None)._asdict() | {"agent": None}
        send(
            {"do": "result", "fields": fields, "folder": str(result.folder or "")},
            _on_host(result.agent),
        )
    send({"do": "finish"})
    return results


def steppers(algo: Algorithm, lanes: int, eval_episodes: int) -> Callable[[int], Stepper]:
    """The algorithm's programs after each number of restarts, compiled when first needed."""

    @functools.cache
    def after(restarts: int) -> Stepper:
        current = cast(Restartable, after(restarts - 1).algo).restarted() if restarts else algo
        if jax.process_count() > 1 and is_leader():
            return _Leading(current, lanes, eval_episodes, restarts)
        return Stepper(current, lanes, eval_episodes)

    return after


class _Leading(Stepper):
    def __init__(self, algo: Algorithm, lanes: int, eval_episodes: int, restarts: int) -> None:
        self._which = {"sizes": (lanes, eval_episodes), "restarts": restarts}
        self._everyone_has: Arrays | None = None
        send({"do": "compile"} | self._which)
        super().__init__(algo, lanes, eval_episodes)

    def init(self, seeds: list[int], restarts: int, agent: Agent | None) -> Arrays:
        send(
            {"do": "init", "seeds": seeds} | self._which, None if agent is None else _on_host(agent)
        )
        with noticing_losses():
            return jax.block_until_ready(super().init(seeds, restarts, agent))

    def advance(
        self, states: Arrays, seeds: list[int], plans: list[Plan]
    ) -> tuple[Iterations, Evaluations]:
        news = None if states is self._everyone_has else jax.device_get(states)
        send({"do": "advance", "seeds": seeds, "plans": plans} | self._which, news)
        with noticing_losses():
            run, judged = super().advance(states, seeds, plans)
        if any(plan.count for plan in plans) or news is not None:  # else the loop keeps `states`
            self._everyone_has = run.state
        return run, judged


def _follow(algo: Algorithm) -> list[Result]:
    by_sizes = functools.cache(functools.partial(steppers, algo))
    states: Arrays = {}
    results: list[Result] = []
    while True:
        message, arrays = receive()
        if message["do"] == "finish":
            return results
        if message["do"] == "result":
            folder = Path(message["folder"]) if message["folder"] else None
            agent = to_agent(arrays, algo.policy)
            results.append(Result(**message["fields"])._replace(agent=agent, folder=folder))
            continue
        stepper = by_sizes(*message["sizes"])(message["restarts"])
        with noticing_losses():
            if message["do"] == "init":
                start = to_agent(arrays, algo.policy) if arrays else None
                jax.block_until_ready(stepper.init(message["seeds"], message["restarts"], start))
            elif message["do"] == "advance":
                plans = [Plan(*plan) for plan in message["plans"]]
                states = stepper.advance(arrays or states, message["seeds"], plans)[0].state


def _on_host(agent: Agent) -> dict[str, Any]:
    return jax.device_get(to_arrays(agent))


@contextlib.contextmanager
def _deaf_to_signals() -> Iterator[None]:
    """A launcher signals every process, and process 0 needs the others to save its checkpoint."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.signal(number, lambda *_: None) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
