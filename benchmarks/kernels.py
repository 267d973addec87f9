"""The default GPU kernels' registers and spills: `python -m benchmarks.kernels [ENV ...]`.

It needs `ptxas`, which comes with `[dev]`, and no GPU.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.engines import tuned
from jaxes.compiler.targets.cuda_block import generate
from jaxes.compiler.targets.cuda_driver import Card

H100 = Card(major=9, shared_bytes=232_448)
ENVS = [
    "CartPole-v1", "Breakout-MinAtar", "Seaquest-MinAtar", "Pong-misc", "brax:ant", "brax:humanoid",
    "playground:CartpoleBalance", "playground:WalkerWalk", "playground:Go1JoystickFlatTerrain",
]  # fmt: skip


class Counts(NamedTuple):
    threads: int  # for each environment
    registers: int
    spilled_bytes: int
    shared_bytes: int
    ptx_seconds: float


def kernel_calls(jaxpr: Any) -> Iterator[Any]:
    from jaxes.rollouts.memory import equations

    return (equation for equation in equations(jaxpr) if equation.primitive.name == "fused_kernel")


def count(kernel: Any) -> Counts:
    """Assemble `kernel` for an H100."""
    from cuda.pathfinder import find_nvidia_binary_utility

    started = time.perf_counter()
    code = generate(kernel.program, kernel.live, H100)
    seconds = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(code.ptx)
        command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90", "kernel.ptx"]
        said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    (registers,) = re.findall(r"Used (\d+) registers", said.stderr)
    (spilled,) = re.findall(r"(\d+) bytes spill stores", said.stderr)
    return Counts(code.workers, int(registers), int(spilled), code.shared_bytes, seconds)


def largest_kernel(algo: Any) -> Any:
    import jax

    traced = jax.make_jaxpr(algo.step)(jax.eval_shape(algo.init, jax.random.key(0)))
    kernels = (call.params["kernel"] for call in kernel_calls(traced.jaxpr))
    return max(kernels, key=lambda kernel: kernel.live.statements())


def main() -> None:
    from jaxes.rollouts import engine

    for most in (engine.MOST_WEIGHTS_IN_A_KERNEL, engine.MOST_SHARED_WEIGHTS_IN_A_KERNEL):
        most["cpu"] = most["gpu"]  # choose as on a GPU
    print(" " * 46 + "".join(name.rjust(15) for name in Counts._fields))
    with tempfile.TemporaryDirectory() as os.environ["JAXES_CACHE_DIR"]:
        for env in sys.argv[1:] or ENVS:
            for algo in ("openai-es", "ppo"):
                counts = count(largest_kernel(tuned(env, algo=algo)))
                print(f"{env:36}{algo:10}", *(f"{round(x, 1):14,}" for x in counts), flush=True)


if __name__ == "__main__":
    main()
