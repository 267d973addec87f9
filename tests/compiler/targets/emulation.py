"""Run the code of a GPU's threads on the CPU."""

import ctypes
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxes.compiler.passes.frame import Frame
from jaxes.compiler.passes.teamwork import Teamwork
from jaxes.compiler.targets.cuda_block import functions
from jaxes.compiler.targets.cuda_team import Teammate
from jaxes.compiler.targets.cuda_thread import Thread, laid_out
from jaxes.compiler.targets.toolchain import host
from tests.compiler.targets.kernels import kernel_of

CALLBACKS = """
@callbacks = global [2 x ptr] zeroinitializer
define internal void @meet() {
  %f = load ptr, ptr @callbacks
  call void %f()
  ret void
}
define internal i1 @any(i1 %mine) {
  %f = load ptr, ptr getelementptr (ptr, ptr @callbacks, i32 1)
  %others = call i1 %f()
  %any = or i1 %mine, %others
  ret i1 %any
}
"""


def run_alone(f, *args):
    kernel, grid = kernel_of(f, *args)
    return _run([Thread(kernel.program, kernel.live, fast=False)], 0, kernel, grid, args)


def run_as_team(f, *args, workers=3):
    kernel, grid = kernel_of(f, *args)
    team = Teamwork(kernel.program, kernel.live, workers)
    frame = Frame(team)
    threads = [Teammate(team, frame, worker, fast=False) for worker in range(workers)]
    return _run(threads, frame.words, kernel, grid, args)


def _run(threads, words, kernel, grid, args):
    """Between two barriers the workers run one at a time, forwards for one element and backwards
    for the next. So a value that is read too early, or overwritten too soon, is always wrong."""
    names = [f"worker{number}" for number in range(len(threads))]
    source = functions(threads).replace("internal void @worker", "void @worker") + CALLBACKS
    callbacks, *addresses = host().load(host().compile(source), "callbacks", *names)
    results = [np.full(grid.shape + aval.shape, 77, aval.dtype) for aval in kernel.results]
    buffers = [np.array(x, order="C") for x in laid_out(grid, args)] + results
    signature = ctypes.CFUNCTYPE(
        None, *[ctypes.c_void_p] * len(buffers), ctypes.c_int32, ctypes.c_void_p
    )
    turns, own = [threading.Semaphore(0) for _ in threads], threading.local()

    def meet():
        turns[(own.place + 1) % len(turns)].release()
        turns[own.place].acquire(timeout=10)

    def work(place, address, item, frame):
        # Other elements of the warp keep some loops going after this one has finished.
        own.place, own.others = place, random.Random(item)
        turns[place].acquire(timeout=10)
        signature(address)(*(x.ctypes.data for x in buffers), item, frame.ctypes.data)
        turns[(place + 1) % len(turns)].release()

    kept = (
        ctypes.CFUNCTYPE(None)(meet),
        ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: own.others.random() < 0.4),
    )
    (ctypes.c_void_p * 2).from_address(callbacks)[:] = [
        ctypes.cast(f, ctypes.c_void_p) for f in kept
    ]
    turns[0].release()
    with ThreadPoolExecutor(len(threads)) as pool:
        for item in range(grid.size):
            frame, order = np.full(words, -1, np.int32), addresses[:: (-1) ** item]
            for job in [pool.submit(work, *pair, item, frame) for pair in enumerate(order)]:
                job.result()
    return results
