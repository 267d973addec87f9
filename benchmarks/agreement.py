"""Check that a kernel gives what vmap gives: `python -m benchmarks.agreement NAME ...`.

It prints one line of JSON for each environment.
"""

import json
import sys
from typing import NamedTuple

import jax
import numpy as np

import jaxes

# Contact physics is chaotic, so the episodes are too short for rounding to grow.
MEMBERS, EPISODES, STEPS = 37, 3, 3
TOLERANCE = 2e-3


class Agreement(NamedTuple):
    env: str
    device: str
    error: float  # nine in ten episodes' returns and last observations are within this
    met: bool


def compare(name: str) -> Agreement:
    env, policy = jaxes.make_env(name), jaxes.MLP(hidden=(32,) * 4)
    keys = jax.random.split(jax.random.key(0), MEMBERS)
    params = jax.vmap(lambda key: jaxes.init_params(env, policy, key))(keys)
    with jax.default_matmul_precision("highest"):  # TF32 would be the larger error by far
        fused, plain = (
            jaxes.rollout(
                env, policy, params, keys[0], episodes=EPISODES, max_steps=STEPS, engine=x
            )
            for x in ("fused", "vmap")
        )
    errors = [
        (abs(ours - theirs) / (1 + abs(theirs))).reshape(MEMBERS * EPISODES, -1).max(axis=1)
        for ours, theirs in zip(*map(jax.tree.leaves, (tuple(fused), tuple(plain))), strict=True)
    ]
    error = float(np.quantile(np.max(errors, axis=0), 0.9))
    return Agreement(name, str(jax.devices()[0].device_kind), error, error < TOLERANCE)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(json.dumps(compare(name)._asdict()), flush=True)
