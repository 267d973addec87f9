"""Teach your own MuJoCo model to walk: `python scripts/crawler.py`."""

from pathlib import Path

import jaxes


def main() -> None:
    robot = jaxes.Robot(
        Path(__file__).with_name("crawler.xml"),
        reward=lambda data, action: {"speed": data.qvel[0], "effort": -0.02 * action @ action},
        done=lambda data: data.qpos[2] < 0.08,  # the torso's height
        max_steps=250,
    )
    algo = jaxes.ppo(robot, num_envs=256, unroll=32, discount=0.97, entropy_weight=0.001)
    agent = jaxes.train(algo, iterations=200).agent
    print(jaxes.evaluate(agent, robot).return_mean)
    print(jaxes.render(agent, robot, "crawler.mp4").path)


if __name__ == "__main__":
    main()
