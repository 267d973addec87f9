"""The GPU kernels' registers, spills and least possible times: `python -m benchmarks.kernels`.

It needs `ptxas`, from the CUDA toolkit, and no GPU.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.es import Work, build, works

# An H100 SXM: four warp schedulers on each of 132 multiprocessors, at its boost clock, and HBM3.
SCHEDULERS, WARP, HERTZ, BYTES_PER_SECOND = 4 * 132, 32, 1.98e9, 3.35e12
WITH_GPU_TARGETS = ("es/ant", "es/humanoid-spring", "es/CartPole-v1", "es/scale/population-65536")
WORKS = {name: work for name, work in works(on_cpu=False) if name in WITH_GPU_TARGETS}


class Counts(NamedTuple):
    registers: int
    spilled_bytes: int
    operations: int  # of one step, where a multiplication and the addition it feeds are one
    arithmetic_ms: float  # with one operation in every cycle of every scheduler that has a warp
    memory_ms: float  # to read each argument and write each result once


def kernel_calls(jaxpr: Any) -> Iterator[Any]:
    from jaxes.rollouts.memory import equations

    return (equation for equation in equations(jaxpr) if equation.primitive.name == "fused_kernel")


def count(work: Work) -> Counts:
    import jax

    from jaxes.compiler.targets import cuda

    algo = build(work, "fused")
    traced = jax.make_jaxpr(algo.step)(jax.eval_shape(algo.init, jax.random.key(0)))
    (call,) = kernel_calls(traced.jaxpr)
    kernel, grid = call.params["kernel"], call.params["grid"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(cuda.ptx(kernel.program, kernel.live, grid))
        command = ["ptxas", "-v", "-arch=sm_90", "kernel.ptx"]
        said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    (registers,) = re.findall(r"Used (\d+) registers", said.stderr)
    (spilled,) = re.findall(r"(\d+) bytes spill stores", said.stderr)
    open_ended = (loop for loop in kernel.live.carried if not (loop.trips or loop.is_branch))
    operations = _operations(kernel.live, max(open_ended, key=lambda loop: loop.id))
    rounds = max(1, grid.size / WARP / SCHEDULERS)
    traffic = sum(x.aval.size * x.aval.dtype.itemsize for x in (*call.invars, *call.outvars))
    floors = (rounds * operations * work.steps / HERTZ, traffic / BYTES_PER_SECOND)
    return Counts(int(registers), int(spilled), operations, *(1e3 * floor for floor in floors))


def _operations(live: Any, loop: Any) -> int:
    """Float arithmetic alone, and only that of loops that always run, so it is a lower bound."""
    from jaxes.compiler.ir import Node

    nodes = [x for x in live.order[loop] if isinstance(x, Node) and x.dtype.kind == "f"]
    sums = sum(x.op in ("add", "sub") and any(y.op == "mul" for y in x.args) for x in nodes)
    counted = sum(x.op in ("add", "sub", "mul", "fma", "div", "sqrt") for x in nodes) - sums
    inner = (x for x in live.order[loop] if not isinstance(x, Node))
    return counted + sum((x.trips or 0) * _operations(live, x) for x in inner)


def main() -> None:
    print(" " * 28 + "".join(name.rjust(15) for name in Counts._fields))
    for name, work in WORKS.items():
        print(name.ljust(28) + "".join(f"{round(x, 3):15,}" for x in count(work)), flush=True)


if __name__ == "__main__":
    main()
