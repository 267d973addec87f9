"""OpenAI-ES on Space Invaders, from colour frames of 128 x 128."""

import argparse

import jaxes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trial", action="store_true", help="two generations of short episodes")
parser.add_argument("--out", metavar="DIR", help="a folder for the run")
args = parser.parse_args()

env = jaxes.make_env("gym:SpaceInvaders-v0", obs_type="rgb", size=128, stack=1)
algo = jaxes.es(
    env,
    jaxes.Conv(channels=(8, 8), kernels=(8, 4), strides=(8, 2), hidden=(32,), activation="relu"),
    population=32,
    sigma=0.05,
    learning_rate=0.03,
    max_steps=20 if args.trial else 2000,
)
result = jaxes.train(algo, 2 if args.trial else 20, args.out, eval_every=5, eval_episodes=16)
score = jaxes.evaluate(result.agent, algo.env, 4 if args.trial else 100)
print(f"{score.return_mean:,.1f} after {result.env_steps:,} steps and {result.seconds:.0f} s")
