"""A 64x64 map, as Craftax has, is changed in loops."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.compiler.lowering import lower
from jaxes.compiler.passes import optimise
from tests.compiler.compare import assert_fuses, integers


def play(world, moves):
    def move(world, place):
        world = world.at[place[0], place[1]].set(world[place[1], place[0]] + 1)
        return jnp.where(place[0] % 3 > 0, world, world.at[5, place[1]].set(-1)), world[7, 9]

    world, seen = jax.lax.scan(move, world, moves, reverse=True)
    return world, seen, (world > 2).sum(), world.max()


def test_it_gives_what_vmap_does_in_less_code_than_a_select_for_each_cell():
    worlds, moves = integers(0, 5, 5, 64, 64), integers(-70, 70, 5, 4, 2)  # some are outside
    moves[:, 1::2] = np.int32([[7, 9], [9, 7]])
    assert_fuses(play, worlds, moves)
    program, _ = lower(jax.make_jaxpr(play)(worlds[0], moves[0]))
    assert optimise(program)[1].statements() < 4 * 4096
