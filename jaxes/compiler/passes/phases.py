"""Divide a graph of tasks among workers that meet at barriers.

A phase is the time between two barriers. A task can use what its own worker has made, and what any
worker made in an earlier phase. The aim is few and even phases, and few values that change hands.
"""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

BARRIER = 30  # its cost in operations, with the wait for the first load after it
_SWEEPS = 24


class Task(NamedTuple):
    cost: int
    after: list[int]  # the numbers of earlier tasks that it needs
    values: list[Hashable]  # those that it reads or makes


class Place(NamedTuple):
    phase: int
    worker: int


class Scheduler:
    """Places one graph after another, near the values that the earlier ones have used."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        # For each value, how many tasks of each worker touch it.
        self._holders: dict[Hashable, list[int]] = defaultdict(lambda: [0] * workers)

    def place(self, tasks: list[Task]) -> list[Place]:
        users: list[list[int]] = [[] for _ in tasks]
        for number, task in enumerate(tasks):
            for earlier in task.after:
                users[earlier].append(number)
        places = self._grow_phases(tasks, users)
        self._anneal(tasks, users, places)
        numbers = {phase: n for n, phase in enumerate(sorted({place.phase for place in places}))}
        return [Place(numbers[phase], worker) for phase, worker in places]

    def _grow_phases(self, tasks: list[Task], users: list[list[int]]) -> list[Place]:
        """Each phase is the longest whose workers are still nearly as busy as they can be.

        This follows GrowLocal (Böhnlein et al., 2025), with a preference for shared values.
        """
        places: dict[int, Place] = {}
        missing = [len(task.after) for task in tasks]
        ready = [number for number, count in enumerate(missing) if not count]
        touching = defaultdict(list)
        for number, task in enumerate(tasks):
            for value in task.values:
                touching[value].append(number)

        def fill(budget: float) -> tuple[list[list[int]], bool]:
            """Each worker's tasks, and whether any ran out of budget before it ran out of work."""
            shares, taken, cut_short = [], set[int](), False
            for worker in range(self.workers):
                share, load, supplied = [], 0, defaultdict[int, int](int)
                held, able = set[Hashable](), set(ready) - taken

                def pull(n: int, worker: int = worker, held: set[Hashable] = held) -> float:
                    values = tasks[n].values
                    return -sum(x in held or self._holders[x][worker] > 0 for x in values) / (
                        len(values) + 1
                    )

                queue = sorted((pull(n), n) for n in able)
                while able and load < budget:
                    _, number = heapq.heappop(queue)
                    if number not in able:
                        continue
                    able.remove(number)
                    share.append(number)
                    load += tasks[number].cost
                    fresh = [x for x in tasks[number].values if x not in held]
                    held.update(fresh)
                    for near in {n for x in fresh for n in touching[x]} & able:
                        heapq.heappush(queue, (pull(near), near))
                    for user in users[number]:
                        supplied[user] += 1
                        if supplied[user] == missing[user]:  # no other worker can take it now
                            able.add(user)
                            heapq.heappush(queue, (-1, user))
                cut_short |= bool(able)
                taken.update(share)
                shares.append(share)
            return shares, cut_short

        phase = 0
        while ready:
            best, budget, cut_short = 0.0, 8.0, True
            while cut_short:
                shares, cut_short = fill(budget)
                loads = [sum(tasks[n].cost for n in share) for share in shares]
                if (rate := sum(loads) / (max(loads) + BARRIER)) >= 0.97 * best:
                    chosen, best = shares, max(best, rate)
                budget *= 1.4
            for worker, share in enumerate(chosen):
                for number in share:
                    places[number] = Place(phase, worker)
                    for value in tasks[number].values:
                        self._holders[value][worker] += 1
                    for user in users[number]:
                        missing[user] -= 1
                        ready += [user] * (not missing[user])
            ready, phase = [number for number in ready if number not in places], phase + 1
        return [places[number] for number in range(len(tasks))]

    def _anneal(self, tasks: list[Task], users: list[list[int]], places: list[Place]) -> None:
        """Move single tasks, to even out the phases and to keep values with one worker."""
        phases = 1 + max((place.phase for place in places), default=0)
        loads = [[0] * self.workers for _ in range(phases)]
        for task, (phase, worker) in zip(tasks, places, strict=True):
            loads[phase][worker] += task.cost
        holders = [[self._holders[value] for value in task.values] for task in tasks]
        draw = random.Random(0).random

        def length(phase: int) -> float:
            """A smooth maximum, so that a move counts before it shortens the longest share."""
            return sum(load**6 for load in loads[phase]) ** (1 / 6)

        lengths = [length(phase) for phase in range(phases)]
        for sweep in range(_SWEEPS):
            heat = 0.25 * (1 - (sweep + 1) / _SWEEPS)
            for number, task in enumerate(tasks):
                old = places[number]
                near = [*task.after, *users[number]]
                if near and draw() < 0.7:
                    worker = places[near[int(draw() * len(near))]].worker
                else:
                    worker = int(draw() * self.workers)
                before, behind = ((places[n] for n in some) for some in (task.after, users[number]))
                first = max((x.phase + (x.worker != worker) for x in before), default=0)
                last = min((x.phase - (x.worker != worker) for x in behind), default=phases - 1)
                if first > last:
                    continue
                new = Place(first + int(draw() * (last - first + 1)), worker)
                traffic = sum(_move(counts, old.worker, worker) for counts in holders[number])
                loads[old.phase][old.worker] -= task.cost
                loads[new.phase][worker] += task.cost
                changed = {phase: length(phase) for phase in (old.phase, new.phase)}
                loss = sum(now - lengths[phase] for phase, now in changed.items())
                if loss + 2 * traffic / self.workers <= -heat * math.log(1 - draw()):
                    places[number] = new
                    for phase, now in changed.items():
                        lengths[phase] = now
                    continue
                loads[old.phase][old.worker] += task.cost
                loads[new.phase][worker] -= task.cost
                for counts in holders[number]:
                    _move(counts, worker, old.worker)


def _move(counts: list[int], source: int, target: int) -> int:
    """Move one use of a value between workers, and give the change in its stores and loads."""

    def accesses() -> int:
        workers = len(counts) - counts.count(0)
        return workers if workers > 1 else 0

    before = accesses()
    counts[source] -= 1
    counts[target] += 1
    return accesses() - before
