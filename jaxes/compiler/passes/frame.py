"""Lay out the frame through which a team's workers exchange values."""

import bisect
import heapq
from collections.abc import Iterable

from jaxes.compiler.ir import Loop, Node
from jaxes.compiler.passes.teamwork import Dealt, Phase, Teamwork, is_array, source


class Frame:
    """`places` in 4-byte words, for arrays and for the values that a second worker reads.

    Time counts barriers. A place is used again only after a barrier has followed its last read.
    """

    def __init__(self, team: Teamwork) -> None:
        self._team, self._time = team, 0
        self._written: dict[Node, int] = {}
        self._last_read: dict[Node, int] = {}
        self._walk(team.live.top)
        self.places: dict[Node, int] = {}
        self.words = 0
        self._assign()

    def _walk(self, scope: Loop) -> None:
        team = self._team
        for stage in team.stages[scope]:
            if isinstance(stage, Phase):
                for worker, jobs in enumerate(stage.jobs):
                    for job in jobs:
                        self._write(team.outputs(job))
                        self._read(team.inputs(job), worker)
            elif isinstance(stage, Dealt):
                self._write(team.outputs(stage.loop))
                self._read(team.inputs(stage.loop), None)
            else:
                self._joint(stage.loop)
            self._time += 1

    def _joint(self, loop: Loop) -> None:
        team, start = self._team, self._time
        for number in team.live.carried[loop]:
            self._read([source(loop.first[number])], team.owner[loop.carries[number]])
        self._write(x for x in team.live.exits[loop] if is_array(x))
        self._time += 1  # the first values are fetched by now
        self._write(loop.carries[number] for number in sorted(team.live.carried[loop]))
        self._time += 1
        self._walk(loop)
        self._read(loop.carries[:1], None)
        # What was made before the loop and is read in it must last through every iteration.
        for node, time in self._last_read.items():
            if self._written[node] <= start < time:
                self._last_read[node] = self._time
        self._write(team.live.exits[loop])

    def _write(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._written.setdefault(node, self._time)
            if is_array(node):
                self._last_read[node] = self._time

    def _read(self, nodes: Iterable[Node], worker: int | None) -> None:
        """By `worker`, or by all of them."""
        for node in nodes:
            if node in self._written and self._team.owner.get(node, -1) != worker:
                self._last_read[node] = self._time

    def _assign(self) -> None:
        results = self._team.program.written_by_loops
        shared = (x for x in self._last_read if x not in results)
        free: list[int] = []  # in order
        taken: list[tuple[int, int, int]] = []  # a heap of last read, place and words
        for node in sorted(shared, key=lambda x: (self._written[x], -_words(x), x.id)):
            while taken and taken[0][0] < self._written[node]:
                _, place, words = heapq.heappop(taken)
                at = bisect.bisect(free, place)
                free[at:at] = range(place, place + words)
            words = _words(node)
            runs = (
                n for n in range(len(free) - words + 1) if free[n + words - 1] - free[n] < words
            )
            if (at := next(runs, -1)) < 0:
                place, self.words = self.words, self.words + words
            else:
                place, free[at : at + words] = free[at], []
            self.places[node] = place
            heapq.heappush(taken, (self._last_read[node], place, words))


def _words(node: Node) -> int:
    return -(-(node.attr[0] if is_array(node) else 1) * node.dtype.itemsize // 4)
