"""Plan how several workers run one batch element together, each doing a part of its arithmetic.

A batch of a few thousand elements leaves most of a GPU idle, and one thread has too few registers
for a robot's state. A team has more of both. Its workers exchange values through a shared frame.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxes.compiler.ir import Loop, Node, Program
from jaxes.compiler.passes.liveness import Live, needs, trips
from jaxes.compiler.passes.phases import BARRIER, Scheduler, Task
from jaxes.compiler.passes.schedule import depth_first

_LEAST_COST_OF_A_JOINT_LOOP = 500
_LARGEST_TASK = 16  # operations; larger tasks are quicker to place, and wait for more inputs
_COSTS = {"div": 8, "sqrt": 4, "neg": 0, "abs": 0, "bitcast": 0}


class Put(NamedTuple):
    """Store `value` in an array, or in the kernel's result with this number."""

    array: Node | int
    place: int
    value: Node
    start: Node | None = None  # added to `place`


class Handover(NamedTuple):
    """Take a carry of a joint loop to its next iteration. Whoever does so holds the carry."""

    loop: Loop
    number: int


Job = Node | Loop | Put | Handover


class Phase(NamedTuple):
    jobs: list[list[Job]]  # for each worker, in order


class Joint(NamedTuple):
    """A loop whose every iteration the workers do together."""

    loop: Loop


class Dealt(NamedTuple):
    """A loop whose iterations are independent, so the workers take them in turn."""

    loop: Loop


Stage = Phase | Joint | Dealt


class Teamwork:
    """The `stages` of each shared scope, with a barrier after each, and each node's `owner`."""

    def __init__(self, program: Program, live: Live, workers: int) -> None:
        self.program, self.live, self.workers = program, live, workers
        self.stages: dict[Loop, list[Stage]] = {}
        self.owner: dict[Node, int] = {}
        self._scheduler = Scheduler(workers)
        self.inputs = functools.cache(self._inputs)
        self._plan(live.top)

    def outputs(self, job: Job) -> list[Node]:
        if isinstance(job, Put):
            return [job.array] if isinstance(job.array, Node) else []
        if isinstance(job, Handover):
            return []
        return self.live.exits[job] if isinstance(job, Loop) else [job]

    def held(self, handover: Handover) -> list[Node]:
        """The carry, and the result that it becomes."""
        loop, number = handover
        results = (x for x in self.live.exits[loop] if x.op == "result" and x.attr[1] == number)
        return [loop.carries[number], *results]

    def duration(self, scope: Loop) -> float:
        """Roughly how many operations one pass through `scope` takes, from start to end."""
        total = 0.0
        for stage in self.stages[scope]:
            if isinstance(stage, Phase):
                total += max(self._load(worker, jobs) for worker, jobs in enumerate(stage.jobs))
            elif isinstance(stage, Joint):
                total += trips(stage.loop) * (self.duration(stage.loop) + 2 * BARRIER)
            else:
                total += -(-trips(stage.loop) // self.workers) * self.cost_alone(stage.loop)
            total += BARRIER
        return total

    def cost_alone(self, scope: Loop) -> int:
        """The same for one worker that does everything."""
        return sum(map(self._cost, self.live.order[scope]))

    def _load(self, worker: int, jobs: list[Job]) -> int:
        fetched = {x for job in jobs for x in self.inputs(job) if self.owner.get(x) != worker}
        return sum(map(self._cost, jobs)) + 2 * len(fetched)

    def _cost(self, job: Job) -> int:
        if isinstance(job, Loop):
            return trips(job) * self.cost_alone(job)
        if not isinstance(job, Node):
            return 1
        merges = job.op in ("add", "sub") and any(x.op == "mul" for x in job.args)
        return 0 if merges or job.op == "const" else _COSTS.get(job.op, 1)

    def _inputs(self, job: Job) -> list[Node]:
        """The values and arrays that other jobs must have made."""
        read: Iterable[Node]
        if isinstance(job, Put):
            read = [job.value] if job.start is None else [job.value, job.start]
        elif isinstance(job, Handover):
            read = [job.loop.following[job.number]]
        elif isinstance(job, Loop):
            inner = (x for step in self.live.order[job] for x in self.inputs(step))
            ends = [job.carries[i] for i in sorted(self.live.carried[job])] + self.live.exits[job]
            every = (*inner, *(x for end in ends for x in needs(end)))
            read = (x for x in every if source(x).scope.depth < job.depth)
        else:
            read = job.args
        return [x for x in dict.fromkeys(map(source, read)) if not _is_common(x)]

    def _plan(self, scope: Loop) -> None:
        runs: list[list[Job]] = [[]]
        loops: list[Joint | Dealt] = []  # one between each run and the next
        for step in depth_first(self.live.order[scope]):
            if shared := isinstance(step, Loop) and self._shared(step):
                loops.append(shared)
                runs.append([])
            else:
                runs[-1] += self._jobs(step)
        runs[-1] += self._last_jobs(scope)
        # Inner loops run most often, so they choose first where values are kept.
        for shared in loops:
            if isinstance(shared, Joint):
                self._plan(shared.loop)
        stages = self.stages[scope] = []
        for number, run in enumerate(runs):
            stages += [*self._phases(run), *loops[number : number + 1]]

    def _shared(self, loop: Loop) -> Joint | Dealt | None:
        arrays = [x for x in self.live.exits[loop] if x.op == "collected"]
        if any(loop.collections[x.attr[2]].initial for x in arrays):
            return None  # a scatter, whose writes must keep their order
        only_counts = self.live.carried[loop] == {0, 1} and arrays == self.live.exits[loop]
        if loop.trips and loop.trips > 1 and only_counts:
            return Dealt(loop)
        return Joint(loop) if self.live.cost(loop) >= _LEAST_COST_OF_A_JOINT_LOOP else None

    def _jobs(self, step: Node | Loop) -> list[Job]:
        if isinstance(step, Loop):
            return [step]
        if step.op == "table":
            return [Put(step, place, value) for place, value in enumerate(step.args)]
        return [] if _is_common(step) or source(step) is not step else [step]

    def _last_jobs(self, scope: Loop) -> Iterator[Job]:
        if scope is self.live.top:
            for number, nodes in enumerate(self.program.outputs):
                if number not in self.program.written_by_loops.values():
                    yield from (Put(number, place, node) for place, node in enumerate(nodes))
            return
        yield from (Handover(scope, number) for number in sorted(self.live.carried[scope]))
        for array in (x for x in self.live.exits[scope] if x.op == "collected"):
            _, start, values, *_ = scope.collections[array.attr[2]]
            yield from (Put(array, place, value, start) for place, value in enumerate(values))

    def _phases(self, jobs: list[Job]) -> list[Phase]:
        makers: dict[Node, list[int]] = defaultdict(list)
        after = []
        for number, job in enumerate(jobs):
            after.append([maker for x in self.inputs(job) for maker in makers[x]])
            for made in self.outputs(job):
                makers[made].append(number)
        groups = _trees(after, [self._cost(job) for job in jobs])
        group_of = {number: n for n, group in enumerate(groups) for number in group}
        tasks = [
            Task(
                max(1, sum(self._cost(jobs[number]) for number in group)),
                sorted({group_of[x] for number in group for x in after[number]} - {n}),
                self._touched([jobs[number] for number in group]),
            )
            for n, group in enumerate(groups)
        ]
        places = self._scheduler.place(tasks)
        count = 1 + max((place.phase for place in places), default=-1)
        phases = [Phase([[] for _ in range(self.workers)]) for _ in range(count)]
        for number, job in enumerate(jobs):
            phase, worker = places[group_of[number]]
            phases[phase].jobs[worker].append(job)
            owned = self.held(job) if isinstance(job, Handover) else self.outputs(job)
            self.owner.update((x, worker) for x in owned if not is_array(x))
        return phases

    def _touched(self, jobs: list[Job]) -> list:
        """The values that `jobs` pass to or from other jobs in registers, if they can."""
        read = [x for job in jobs for x in self.inputs(job)]
        inner = {x for job in jobs[:-1] for x in self.outputs(job)}
        values = [x for x in read if x not in inner] + self.outputs(jobs[-1])
        for job in jobs:
            if isinstance(job, Handover):
                values += [*self.held(job), job.loop.first[job.number]]
        return [x for x in dict.fromkeys(values) if x.op != "const" and not is_array(x)]


def is_array(node: Node) -> bool:
    return node.op in ("table", "collected")


def source(node: Node) -> Node:
    """A load at a fixed place is repeated by whoever needs it, so it stands for its array."""
    return node.args[0] if node.op == "load" and len(node.args) == 1 else node


def _is_common(node: Node) -> bool:
    return node.op in ("const", "argument", "data")


def _trees(after: list[list[int]], costs: list[int]) -> list[list[int]]:
    """Group each job with the one job that needs it, if there is just one and they stay small."""
    users = [0] * len(after)
    for earlier in after:
        for number in earlier:
            users[number] += 1
    groups, sizes = {n: [n] for n in range(len(after))}, list(costs)
    for number, earlier in enumerate(after):
        for child in sorted(earlier, key=sizes.__getitem__):
            if users[child] == 1 and (
                sizes[number] + sizes[child] <= _LARGEST_TASK or not costs[number]
            ):
                groups[number][:0] = groups.pop(child)
                sizes[number] += sizes[child]
    return list(groups.values())
