"""What an Atari policy must beat: `python -m benchmarks.atari_baselines Breakout-v0 600`."""

import argparse
from collections.abc import Callable

import gymnasium


def mean_return(env: gymnasium.Env, choose: Callable[[], int], episodes: int) -> float:
    total = 0.0
    env.reset(seed=0)
    for _ in range(episodes):
        env.reset()
        over = False
        while not over:
            _, reward, terminated, truncated, _ = env.step(choose())
            total, over = total + float(reward), terminated or truncated
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", help="a gymnasium id")
    parser.add_argument("max_steps", type=int)
    parser.add_argument("--episodes", type=int, default=30)
    args = parser.parse_args()

    env = gymnasium.make(f"ale_py:{args.game}", args.max_steps, obs_type="ram")
    env.action_space.seed(0)
    print(f"{'random':16}{mean_return(env, env.action_space.sample, args.episodes):.1f}")
    for action, name in enumerate(env.unwrapped.get_action_meanings()):
        print(f"always {name:10}{mean_return(env, lambda n=action: n, args.episodes):.1f}")


if __name__ == "__main__":
    main()
