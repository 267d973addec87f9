"""`jaxes.watch`: an episode in a window, in real time."""

import os
from typing import Any

from jaxes.errors import JaxesError, check_count
from jaxes.host.env import HostEnv
from jaxes.outputs.video.episode import Moment, Watched
from jaxes.outputs.video.host_frames import picture, simulator
from jaxes.policies import Agent
from jaxes.rollouts import with_horizon
from jaxes.temporary import replaced


def watch(
    agent: Agent, env: Any, *, seed: int = 0, max_steps: int | None = None, width: int = 480
) -> Moment:
    """Show one episode of a gym or envpool environment, until it ends or the window is closed."""
    check_count("seed", seed, least=0)
    check_count("width", width, least=16)
    env = with_horizon(env, max_steps)
    if not isinstance(env, HostEnv):
        raise JaxesError(f"only gym and envpool have a live window; render {env.name} to a file")
    with replaced(os.environ, PYGAME_HIDE_SUPPORT_PROMPT="1"):
        import pygame

    episode, clock = Watched(agent, env, seed, simulator), pygame.time.Clock()
    try:
        pygame.display.init()
        # With no screen, SDL draws into memory without a word.
        if pygame.display.get_driver() == "offscreen" and "SDL_VIDEODRIVER" not in os.environ:
            raise pygame.error("there is no display")
        pygame.display.set_caption(env.name)
        for moment in episode:
            frame = pygame.surfarray.make_surface(picture(env, moment).swapaxes(0, 1))
            size = (width, round(width * frame.get_height() / frame.get_width()))
            screen = pygame.display.get_surface() or pygame.display.set_mode(size)
            screen.blit(pygame.transform.scale(frame, size), (0, 0))
            pygame.display.flip()
            if pygame.event.get(pygame.QUIT):
                break
            pygame.event.clear()
            clock.tick(1 / env.seconds_per_step)
    except pygame.error as error:
        raise JaxesError(f"cannot open a window ({error}); render to a file instead") from None
    finally:
        pygame.display.quit()
    return episode.last
