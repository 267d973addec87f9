"""Analyses and rewrites of a lowered program."""

from jaxes.compiler.passes.liveness import Live
from jaxes.compiler.passes.loops import tighten_loops
from jaxes.compiler.passes.schedule import depth_first
from jaxes.compiler.passes.variation import varying_nodes

__all__ = ["Live", "depth_first", "tighten_loops", "varying_nodes"]
