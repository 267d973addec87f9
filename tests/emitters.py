"""A way back to XLA's usual emitters, which conftest.py swaps for older and quicker ones.

The older ones round less well in float64, and all but hang on a few programs.
"""

import functools

import jax

usual_jit = functools.partial(jax.jit, compiler_options={"xla_backend_extra_options": ""})
