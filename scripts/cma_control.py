"""CMA-ES on four classic-control tasks, five seeds each: `python scripts/cma_control.py`."""

import jaxes

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
for name in ("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"):
    env = jaxes.make_env(name)
    results = jaxes.train_seeds(jaxes.es(env, strategy="cma-es"), seeds=5, progress=False)
    scores = ", ".join(f"{jaxes.evaluate(r.agent, env).return_mean:.1f}" for r in results)
    print(f"{name}: {scores}, after at most {max(r.env_steps for r in results):,} steps")
