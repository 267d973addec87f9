"""CMA-ES on LunarLander, with a GRU and the tuned settings."""

import argparse

import jaxes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trial", action="store_true", help="two generations of short episodes")
parser.add_argument("--out", metavar="DIR", help="a folder for the run")
args = parser.parse_args()

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("gym:LunarLander-v3")
algo = jaxes.es(env, "gru", "cma-es", max_steps=20 if args.trial else None)
result = jaxes.train(algo, 2 if args.trial else None, args.out)
score = jaxes.evaluate(result.agent, algo.env, 4 if args.trial else 100)
print(f"{score.return_mean:,.1f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
