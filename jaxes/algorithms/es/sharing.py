"""A population's episodes, divided among devices."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxes.policies import RunningStats
from jaxes.rollouts import Episode, Evaluator, Members
from jaxes.rollouts.measures import MEASURED, Objective
from jaxes.sharding.devices import Devices


def play_shared(
    evaluator: Evaluator,
    devices: Devices,
    members: Members,
    stats: RunningStats | None,
    keys: jax.Array,
    objective: Objective,
) -> Episode:
    """As `evaluator.play`, where each device plays its share and all get every result.

    The last observations and the user's sums give way to the tally "figures", which has those of
    `objective`. The tally "moments" is pooled over the sound episodes.
    """
    share = devices.share(members.size)
    if devices.count() > 1:
        members = dataclasses.replace(members, rows=jnp.minimum(share, members.size - 1))
    here = evaluator.play(members, stats, devices.own(keys))
    here.tallies["figures"] = jax.vmap(jax.vmap(objective.figures))(here)
    here.tallies.pop(MEASURED, None)
    here = here._replace(last_obs=None)
    if "moments" not in here.tallies:
        return devices.join(here, members.size)

    # Each device pools its own first, so that one row travels in place of one for each episode.
    counted = (share < members.size)[:, None] & jnp.isfinite(here.total_reward)
    here.tallies["moments"] = jax.tree.map(
        lambda x: x[None], here.tallies["moments"].pooled(counted)
    )
    played = devices.join(here, members.size)
    moments = played.tallies["moments"]
    played.tallies["moments"] = moments.pooled(moments.samples > 0)
    return played
