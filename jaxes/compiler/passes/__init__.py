"""Analyses and rewrites of a lowered program."""

from jaxes.compiler.passes.liveness import Live
from jaxes.compiler.passes.loops import tighten_loops
from jaxes.compiler.passes.variation import varying_nodes

__all__ = ["Live", "tighten_loops", "varying_nodes"]
