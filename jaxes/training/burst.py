"""A burst: many iterations, and the evaluations among them, in one compiled call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.storage.arrays import Arrays
from jaxes.trees import choose

LONGEST_BURST = 256
EVAL_FITNESS = "eval_fitness"  # the metric that ranks agents in place of the return, if it is there
MOST_STEPS = 2**31 - 1  # in one burst, which counts them down in an int32


class Plan(NamedTuple):
    """The work of one burst, for one seed."""

    count: Any  # iterations to run, at most LONGEST_BURST
    first_evaluation: Any  # after how many of them; with 0 and no count, it only evaluates
    eval_every: Any
    target_return: Any  # an evaluation that reaches it ends the burst
    env_steps: Any = MOST_STEPS  # and so does the iteration that uses up these


IDLE = Plan(count=0, first_evaluation=1, eval_every=1, target_return=float("inf"))
ONLY_EVALUATE = IDLE._replace(first_evaluation=0)


class Iterations(NamedTuple):
    """The state after a burst, and the metrics of its iterations."""

    state: Arrays
    done: Any
    metrics: dict[str, Any]  # [LONGEST_BURST], of which the first `done` count
    failed: Any  # in the next iteration every member failed, and `state` is from before it
    handed_over: Any  # the algorithm's successor is due
    steps_left: Any


class Evaluations(NamedTuple):
    """The evaluations that a burst made, and the best agent among them."""

    made: Any  # [LONGEST_BURST + 1], by how many iterations came before
    returns: Any  # likewise; NaN where one is not finite
    metrics: dict[str, Any]  # likewise: the episodes' other means, by their names in the log
    best: Arrays  # the agent with the highest fitness; of equals, the latest
    best_return: Any  # of that agent
    best_fitness: Any  # its return again, unless the user has a fitness


def run_burst(
    step: Callable[[Arrays], tuple[Arrays, dict[str, jax.Array], Any]],
    evaluate: Callable[[Arrays], tuple[Arrays, jax.Array, dict[str, jax.Array]]],
    state: Arrays,
    plan: Plan,
) -> tuple[Iterations, Evaluations]:
    """Follow `plan`. `step` gives the next state, its metrics, and whether a successor is due.
    `evaluate` gives a state's agent, its return, and further metrics.

    One program serves every plan, so the bits do not depend on how a run is cut into bursts.
    """
    step, evaluate = jax.jit(step), jax.jit(evaluate)  # traced once, for shapes and for the loops

    def iterate(run: Iterations) -> Iterations:
        state, metrics, due = step(run.state)
        failed = metrics["all_failed"]
        columns = {name: past.at[run.done].set(metrics[name]) for name, past in run.metrics.items()}
        state = choose(failed, run.state, state)
        steps = metrics["env_steps"]  # a float if it may be too large for an int32
        left = jnp.where(steps < run.steps_left, run.steps_left - steps.astype(jnp.int32), 0)
        return Iterations(state, run.done + ~failed, columns, failed, due & ~failed, left)

    def judge(run: Iterations, past: Evaluations) -> Evaluations:
        # Untied from `past`, XLA would move the evaluation out of its loop, and always run it.
        state, past = jax.lax.optimization_barrier((run.state, past))
        agent, score, reported = evaluate(state)
        score, fitness = (
            jnp.where(jnp.isfinite(x), x, jnp.nan).astype(float)
            for x in (score, reported.get(EVAL_FITNESS, score))
        )
        better = (fitness >= past.best_fitness) | jnp.isnan(past.best_fitness)
        best = choose(better, (agent, score, fitness), past[3:])
        results = jax.tree.map(
            lambda column, x: column.at[run.done].set(x),
            (past.made, past.returns, past.metrics),
            (True, score, reported),
        )
        return Evaluations(*results, *best)

    def goes_on(run: Iterations, until: jax.Array) -> jax.Array:
        has_room = (run.done < jnp.minimum(until, plan.count)) & (run.steps_left > 0)
        return has_room & ~run.failed & ~run.handed_over

    def to_next_evaluation(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, due, run, judged = carry
        run = jax.lax.while_loop(lambda run: goes_on(run, due), iterate, run)
        # An algorithm that is about to be replaced gives its agent a chance to be the best.
        wanted = (run.done == due) | run.handed_over
        # A loop of one pass or none. Under vmap, a `cond` would evaluate every time.
        judged = jax.lax.while_loop(
            lambda past: wanted & ~past.made[run.done], lambda past: judge(run, past), judged
        )
        reached = (judged.made & (judged.returns >= plan.target_return)).any()
        more = goes_on(run, plan.count) & ~reached
        return more, run.done + jnp.minimum(plan.eval_every, LONGEST_BURST + 1), run, judged

    metrics, (agent, _, names) = jax.eval_shape(step, state)[1], jax.eval_shape(evaluate, state)
    del metrics["all_failed"]
    columns = {name: jnp.zeros(LONGEST_BURST, x.dtype) for name, x in metrics.items()}
    run = Iterations(
        state, jnp.int32(0), columns, jnp.bool_(False), jnp.bool_(False), plan.env_steps
    )
    slots, blank = LONGEST_BURST + 1, jax.tree.map(jnp.zeros_like, agent)
    reported = {name: jnp.zeros(slots) for name in names}
    unknown = jnp.full((), jnp.nan, float)
    judged = Evaluations(
        jnp.zeros(slots, bool), jnp.zeros(slots), reported, blank, unknown, unknown
    )
    start = (jnp.bool_(True), plan.first_evaluation, run, judged)
    return jax.lax.while_loop(lambda carry: carry[0], to_next_evaluation, start)[2:]
