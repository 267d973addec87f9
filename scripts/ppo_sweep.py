"""Three learning rates and four seeds of PPO as one program: `python scripts/ppo_sweep.py`."""

import jax
import jax.numpy as jnp

import jaxes

env = jaxes.make_env("Pendulum-v1")


def final_return(learning_rate: jax.Array, key: jax.Array) -> jax.Array:
    algo = jaxes.ppo(env, jaxes.MLP((32,)), num_envs=32, unroll=64, learning_rate=learning_rate)
    train_key, score_key = jax.random.split(key)
    state, _ = jax.lax.scan(lambda state, _: algo.step(state), algo.init(train_key), length=100)
    return algo.score(algo.agent(state), jax.random.split(score_key, 128)).mean()


rates, keys = jnp.array([1e-4, 1e-3, 1e-2]), jax.random.split(jax.random.key(0), 4)
sweep = jax.vmap(jax.vmap(final_return, (None, 0)), (0, None))
for rate, returns in zip(rates, jax.jit(sweep)(rates, keys), strict=True):
    print(f"learning rate {rate:g}: {returns.round()}")
