"""The PTX of a GPU kernel: how a block's threads share out its batch elements."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxes.compiler.ir import Program
from jaxes.compiler.passes import Live
from jaxes.compiler.passes.frame import Frame
from jaxes.compiler.passes.teamwork import Teamwork
from jaxes.compiler.targets.cuda_driver import Card
from jaxes.compiler.targets.cuda_team import Teammate
from jaxes.compiler.targets.cuda_thread import Thread, parameters
from jaxes.compiler.targets.toolchain import Machine

WARP = 32
WORKERS_IN_A_TEAM = 4  # one for each of a multiprocessor's schedulers; docs/gpu.md has the timings
# A team's barriers cost a short program more than it gains.
_LEAST_COST_OF_A_TEAM, _LEAST_GAIN_OF_A_TEAM = 10_000, 2
_MOST_STATEMENTS_OF_A_TEAM = 60_000  # planning more takes too long
_MOST_STATEMENTS_OPTIMISED = 100_000  # LLVM's optimiser takes 37 s over Seaquest's 132,000


class Code(NamedTuple):
    ptx: str
    elements: int  # of the batch, in one block
    workers: int  # the threads that run one element
    shared_bytes: int


def generate(program: Program, live: Live, card: Card) -> Code:
    """A team for each element where that should be faster, and else one thread."""
    is_long = live.cost(live.top) >= _LEAST_COST_OF_A_TEAM
    if is_long and live.statements() <= _MOST_STATEMENTS_OF_A_TEAM:
        team = Teamwork(program, live, WORKERS_IN_A_TEAM)
        frame = Frame(team)
        # With an odd number of words in a frame, a warp's 32 accesses go to 32 different banks.
        words = frame.words | 1
        # Fetching instructions limits a long program, and two warps that run the same share that.
        warps = min(2, card.shared_bytes // (4 * WARP * words))
        if warps and team.cost_alone(live.top) >= _LEAST_GAIN_OF_A_TEAM * team.duration(live.top):
            mates = [Teammate(team, frame, worker) for worker in range(team.workers)]
            return _block(mates, warps * WARP, words, card)
    return _block([Thread(program, live)], WARP, 0, card)


def _block(workers: Sequence[Thread], elements: int, frame_words: int, card: Card) -> Code:
    buffers = parameters(workers[0].program)
    cases = " ".join(f"i32 {number}, label %run{number}" for number in range(len(workers)))
    calls = "\n".join(
        f"run{number}: call void @worker{number}({buffers}, i32 %item, ptr %shared) br label %done"
        for number in range(len(workers))
    )
    kernel = f"""
@frames = external addrspace(3) global [0 x i32], align 4

define internal void @meet() alwaysinline convergent {{
  call void asm sideeffect "barrier.sync 0;", "~{{memory}}"() convergent
  ret void
}}

define internal i1 @any(i1 %mine) alwaysinline convergent {{
  %any = call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 %mine)
  ret i1 %any
}}

define ptx_kernel void @kernel({buffers}) "nvvm.maxntid"="{elements * len(workers)}" {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %worker = udiv i32 %thread, {elements}
  %element = urem i32 %thread, {elements}
  %first = mul i32 %block, {elements}
  %item = add i32 %first, %element
  %frame = getelementptr [{frame_words} x i32], ptr addrspace(3) @frames, i32 %element
  %shared = addrspacecast ptr addrspace(3) %frame to ptr
  %size = load i32, ptr %layout
  %inside = icmp ult i32 %item, %size
  br i1 %inside, label %choose, label %done
choose:
  switch i32 %worker, label %done [{cases}]
{calls}
done:
  ret void
}}"""
    # The driver compiles PTX for the card at hand. Ampere added a minimum that passes NaN on.
    machine = Machine("nvptx64-nvidia-cuda", "sm_80" if card.major >= 8 else "sm_75", "+ptx78")
    level = 2 if workers[0].live.statements() <= _MOST_STATEMENTS_OPTIMISED else 0
    ptx = machine.compile(functions(workers) + kernel, level, assembly=True)
    return Code(ptx.decode(), elements, len(workers), 4 * elements * frame_words)


def functions(workers: Sequence[Thread]) -> str:
    """LLVM IR that defines `@worker0`, `@worker1` and so on."""
    bodies = [thread.function(f"worker{number}") for number, thread in enumerate(workers)]
    shared = {name: text for thread in workers for name, text in thread.globals.items()}
    return "\n".join([*shared.values(), *bodies])
