"""Each mutation in a genetic algorithm, over five seeds: `python scripts/safe_mutations.py OUT`.

The folder OUT gets the runs and their plot, mutations.png.
"""

import sys
from pathlib import Path

import jaxes
from jaxes.settings.es import MUTATIONS

out = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/mutations")
jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("Acrobot-v1")
runs = []
for mutation in MUTATIONS:
    algo = jaxes.es(
        env, jaxes.MLP(hidden=(16,)), "simple-ga", population=64, episodes=4, mutation=mutation
    )
    results = jaxes.train_seeds(algo, seeds=5, iterations=50, out=out / mutation, progress=False)
    runs += [result.folder for result in results]
    scores = ", ".join(f"{jaxes.evaluate(r.agent, env).return_mean:.1f}" for r in results)
    print(f"{mutation}: {scores}")
jaxes.plot(runs, out / "mutations.png", labels=MUTATIONS)
