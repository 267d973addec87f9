"""Separable CMA-ES on Breakout, with a convolutional GRU of 32."""

import argparse

import jaxes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trial", action="store_true", help="two generations of short episodes")
parser.add_argument("--out", metavar="DIR", help="a folder for the run")
args = parser.parse_args()

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("gym:Breakout-v0", size=64, stack=1)
algo = jaxes.es(
    env,
    jaxes.ConvGRU(channels=(8, 8), kernels=(4, 4), strides=(4, 2), hidden=(32,), activation="relu"),
    "sep-cma-es",
    population=32,
    sigma=0.05,
    max_steps=20 if args.trial else 600,
)
result = jaxes.train(algo, 2 if args.trial else 30, args.out, eval_every=5, eval_episodes=16)
score = jaxes.evaluate(result.agent, algo.env, 4 if args.trial else 100)
print(f"{score.return_mean:,.1f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
