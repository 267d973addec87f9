"""Compile a JAX function of small arrays into one kernel that runs a whole batch."""

from jaxes.compiler.api import as_kernel, fuse
from jaxes.compiler.failure import FuseError
from jaxes.compiler.sums import summed
