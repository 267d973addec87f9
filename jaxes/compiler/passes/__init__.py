"""Analyses and rewrites of a lowered program."""

from jaxes.compiler.ir import Program
from jaxes.compiler.passes.liveness import Live
from jaxes.compiler.passes.loops import tighten_loops
from jaxes.compiler.passes.schedule import breadth_first, depth_first
from jaxes.compiler.passes.variation import varying_nodes
from jaxes.compiler.passes.zeros import drop_zero_products


def optimise(program: Program) -> tuple[Program, Live]:
    """The program after every rewrite, and its live nodes."""
    return drop_zero_products(*tighten_loops(program))
