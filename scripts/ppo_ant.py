"""Teach Ant to run with PPO, and score it on stock brax: `python scripts/ppo_ant.py`."""

import jaxes

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("brax:ant")
result = jaxes.train(jaxes.ppo(env))
score = jaxes.evaluate(result.agent, env)
print(f"{score.return_mean:,.0f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
