"""From a jaxpr to scalar operations. Importing a module of rules enters them in `RULES`."""

from jaxes.compiler.lowering import (
    control,
    convolution,
    elementwise,
    indexing,
    linalg,
    ordering,
    pooling,
    products,
    random,
    reductions,
    structural,
)
from jaxes.compiler.lowering.interpreter import RULES, lower
