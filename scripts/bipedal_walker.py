"""CMA-ES on BipedalWalker, with a 24-128-4 network."""

import argparse

import jaxes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trial", action="store_true", help="two generations of short episodes")
parser.add_argument("--out", metavar="DIR", help="a folder for the run")
args = parser.parse_args()

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("gym:BipedalWalker-v3")
algo = jaxes.es(
    env,
    jaxes.MLP(hidden=(128,), activation="relu"),  # tanh squashes its outputs onto the actions
    "cma-es",
    population=64,
    episodes=10,
    sigma=0.1,
    max_steps=20 if args.trial else None,
)
result = jaxes.train(algo, 2 if args.trial else 1000, args.out, eval_every=10, target_return=305)
score = jaxes.evaluate(result.agent, algo.env, 4 if args.trial else 100)
print(f"{score.return_mean:,.1f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
