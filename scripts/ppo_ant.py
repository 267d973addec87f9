"""Teach Ant to run with PPO, and score it on stock brax: `python scripts/ppo_ant.py`."""

import jaxes

ITERATIONS = 500

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("brax:ant")
algo = jaxes.ppo(
    env,
    jaxes.MLP(hidden=(64, 64), activation="silu"),
    num_envs=1024,
    unroll=32,
    minibatches=16,
    discount=0.97,
    entropy_weight=0.001,
    learning_rate=6e-4,
    learning_rate_decay=0.3,
    decay_iterations=ITERATIONS,
)
result = jaxes.train(algo, iterations=ITERATIONS)
score = jaxes.evaluate(result.agent, env)
print(f"{score.return_mean:,.0f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
