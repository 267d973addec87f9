"""The GPU kernel for long programs: each warp of a block does its part for the same 32 elements."""

from collections.abc import Iterable

import numpy as np

from jaxes.compiler.instructions import type_name
from jaxes.compiler.ir import Loop, Node
from jaxes.compiler.passes.frame import Frame
from jaxes.compiler.passes.teamwork import Dealt, Handover, Job, Phase, Put, Teamwork
from jaxes.compiler.targets.cuda_thread import Thread


class Teammate(Thread):
    """The code of one worker of a `Teamwork`. `%shared` is its element's `Frame`.

    It calls `@meet()`, a barrier, and `@any(i1)`, which asks whether any of the 32 is true.
    """

    def __init__(self, team: Teamwork, frame: Frame, worker: int, fast: bool = True) -> None:
        super().__init__(team.program, team.live, fast)
        self._team, self._frame, self._worker = team, frame, worker
        self._handed: dict[Handover, str] = {}

    def write_program(self) -> None:
        for node in self.live.order[self.live.top]:
            if isinstance(node, Node) and node.op in ("argument", "data"):
                self._names[node] = (self._define(node), 1)
        for array, number in self._results.items():
            self._names[array] = (self.result_pointer(number), 1)
        for array in self._frame.places:
            if array not in self._team.owner:
                self._names[array] = (self._in_frame(array), 1)
        self._stages(self.live.top)

    def array_pointer(self, array: Node) -> str:
        return self._names[array][0] if array in self._names else super().array_pointer(array)

    def alignment(self, dtype: np.dtype) -> int:
        return min(dtype.itemsize, 4)  # that of a frame's words

    def _fresh(self, prefix: str) -> str:
        return super()._fresh(f"{prefix}{self._worker}." if prefix == "data" else prefix)

    def _read(self, node: Node) -> str:
        if self._team.owner.get(node, self._worker) != self._worker:
            return self.load(self._in_frame(node), node.dtype, 1)
        return super()._read(node)

    def _stages(self, scope: Loop) -> None:
        for stage in self._team.stages[scope]:
            if isinstance(stage, Phase):
                for job in stage.jobs[self._worker]:
                    self._do(job)
            elif isinstance(stage, Dealt):
                self._dealt(stage.loop)
            else:
                self._joint(stage.loop)
            self._meet()

    def _do(self, job: Job) -> None:
        if isinstance(job, Handover):
            self._handed[job] = self._use(job.loop.following[job.number], 1)
        elif isinstance(job, Put):
            array, place, value, start = job
            pointer = (
                self._names[array][0] if isinstance(array, Node) else self.result_pointer(array)
            )
            if start is not None:
                pointer = self._offset(pointer, value.dtype, 1, self._use(start, 1))
            pointer = self._offset(pointer, value.dtype, 1, place)
            self.store(pointer, value.dtype, self._use(value, 1), 1)
        elif isinstance(job, Loop):
            self._loop(job)
        else:
            self._names[job] = (self._define(job), 1)
        self._publish(self._team.outputs(job))

    def _dealt(self, loop: Loop) -> None:
        assert loop.trips is not None
        if self._worker >= loop.trips:
            return
        before, head, after = self._block, self._fresh("head"), self._fresh("out")
        self._jump(head)
        line, count = len(self.lines), self.let("")
        self._names[loop.carries[1]] = (count, 1)
        self._scope(loop)
        for array in self.live.exits[loop]:
            self._collect(array, loop.collections[array.attr[2]])
        following = self.let(f"add i32 {count}, {self._team.workers}")
        self.lines[line] += f"phi i32 [{self._worker}, %{before}], [{following}, %{self._block}]"
        again = self.let(f"icmp slt i32 {following}, {loop.trips}")
        self._jump(after, f"br i1 {again}, label %{head}, label %{after}")

    def _joint(self, loop: Loop) -> None:
        """All 32 elements go round until the last has finished, since barriers need them all."""
        carried = sorted(self.live.carried[loop])
        own = [i for i in carried if self._team.owner[loop.carries[i]] == self._worker]
        first = {i: self._use(loop.first[i], 1) for i in own}
        self._meet()
        before, (head, inside, after) = self._block, (self._fresh(x) for x in ("head", "in", "out"))
        self._jump(head)
        phis = len(self.lines)
        now = {i: self.let("") for i in own}
        self._names.update((loop.carries[i], (now[i], 1)) for i in own)
        self._publish(loop.carries[i] for i in own)
        self._meet()
        again = running = self._use(loop.carries[0], 1)
        if loop.trips is None:
            again = self.let(f"call i1 @any(i1 {running})")
        self._jump(inside, f"br i1 {again}, label %{inside}, label %{after}")
        self._stages(loop)
        sources = {}
        for i in own:
            kind, following = type_name(loop.first[i].dtype), self._handed[Handover(loop, i)]
            if loop.trips is None:  # elements that have finished keep their values
                following = self.let(f"select i1 {running}, {kind} {following}, {kind} {now[i]}")
            sources[i] = f"phi {kind} [{first[i]}, %{before}], [{following}, %{self._block}]"
        for line, i in enumerate(own, phis):
            self.lines[line] += sources[i]
        self._jump(after, f"br label %{head}")
        results = [x for x in self.live.exits[loop] if x.op == "result" and x.attr[1] in now]
        self._names.update((result, (now[result.attr[1]], 1)) for result in results)
        self._publish(results)

    def _publish(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._team.owner and node in self._frame.places:
                self.store(self._in_frame(node), node.dtype, self._use(node, 1), 1)

    def _in_frame(self, node: Node) -> str:
        return self.let(
            f"getelementptr i32, ptr %shared, i32 {self._frame.places[node]}", early=True
        )

    def _meet(self) -> None:
        self.lines.append("call void @meet()")
