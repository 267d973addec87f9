"""OpenAI-ES on Space Invaders, from colour frames of 128 x 128."""

import argparse

import jaxes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trial", action="store_true", help="two generations of short episodes")
parser.add_argument("--out", metavar="DIR", help="a folder for the run")
args = parser.parse_args()

jaxes.join_cluster()  # under mpirun or srun, all processes make one run
env = jaxes.make_env("gym:SpaceInvaders-v0", obs_type="rgb", size=128, stack=1)
algo = jaxes.es(
    env,
    # With ReLU, the search settles on standing still and firing.
    jaxes.Conv(channels=(4, 4), kernels=(8, 4), strides=(8, 4), hidden=(), activation="tanh"),
    population=32,
    sigma=0.1,
    learning_rate=0.04,
    max_steps=20 if args.trial else 2000,
)
result = jaxes.train(algo, 2 if args.trial else 60, args.out, eval_every=4, eval_episodes=16)
score = jaxes.evaluate(result.agent, algo.env, 4 if args.trial else 100)
print(f"{score.return_mean:,.1f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
