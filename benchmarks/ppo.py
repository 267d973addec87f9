"""An iteration of PPO on Ant, beside brax's own with the same settings; and on host simulators."""

import functools
import os
import queue
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.engines import tuned
from benchmarks.harness import Comparison, Contender

HIDDEN = (64, 64)
# brax's published settings for Ant.
EPOCHS, DISCOUNT, LEARNING_RATE, ENTROPY, REWARD_SCALE, CLIP = 4, 0.97, 3e-4, 1e-2, 10.0, 0.3


class Batch(NamedTuple):
    envs: int
    steps: int  # that each environment takes in an iteration
    minibatches: int
    brax_unroll: int  # brax cuts an environment's steps into pieces of this length


def with_jaxes(batch: Batch) -> Iterator[tuple[float, None]]:
    import jaxes

    algo = jaxes.ppo(
        jaxes.make_env("brax:ant"),
        jaxes.MLP(hidden=HIDDEN, activation="silu"),
        engine="fused",
        tuned=False,
        num_envs=batch.envs,
        unroll=batch.steps,
        minibatches=batch.minibatches,
        epochs=EPOCHS,
        discount=DISCOUNT,
        learning_rate=LEARNING_RATE,
        entropy_weight=ENTROPY,
        reward_scale=REWARD_SCALE,
        ratio_clip=CLIP,
        normalize_rewards=False,
        max_grad_norm=0.0,
    )
    return iterations_of(algo)


def on_the_host(env: str) -> Iterator[tuple[float, None]]:
    return iterations_of(tuned(env, algo="ppo"))


def iterations_of(algo: Any) -> Iterator[tuple[float, None]]:
    import jax

    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    while True:
        state, metrics = jax.block_until_ready(step(state))
        yield metrics["env_steps"].item(), None


def tuned_jaxes() -> Iterator[tuple[float, float]]:
    """As `jaxes train brax:ant --algo ppo`, with an evaluation after every ten iterations."""
    import jax

    algo, keys = tuned("brax:ant", algo="ppo"), jax.random.split(jax.random.key(1), 128)

    @jax.jit
    def ten(state: Any) -> Any:
        state, metrics = jax.lax.scan(lambda state, _: algo.step(state), state, length=10)
        return state, metrics["env_steps"].sum(), algo.score(algo.agent(state), keys).mean()

    state = jax.jit(algo.init)(jax.random.key(0))
    while True:
        state, steps, score = ten(state)
        yield steps.item(), score.item()


def with_brax(batch: Batch, eval_every: int = 0) -> Iterator[tuple[float, float | None]]:
    """brax's `train` only reports to a callback, so a thread turns it into an iterator."""
    import jax

    import jaxes

    env = jaxes.make_env("brax:ant").stock
    from brax.training.agents.ppo import networks, train

    jax.device_put_replicated = put_replicated  # brax calls it, and JAX has removed it
    size, iterations = batch.envs * batch.steps, 5000
    between = size * max(eval_every, 1)
    reports: queue.SimpleQueue[Exception | float | None] = queue.SimpleQueue()
    go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def report(steps: int, metrics: Any) -> None:
        reports.put(float(metrics["eval/episode_reward"]) if eval_every else None)
        if not go_on.get():
            raise SystemExit  # ends only this thread

    def run() -> None:
        try:
            train.train(
                env,
                num_timesteps=iterations * between,
                num_evals=iterations + 1,  # a report each time
                run_evals=bool(eval_every),
                deterministic_eval=True,
                progress_fn=report,
                network_factory=functools.partial(
                    networks.make_ppo_networks,
                    policy_hidden_layer_sizes=HIDDEN,
                    value_hidden_layer_sizes=HIDDEN,
                ),
                episode_length=1000,
                normalize_observations=True,
                num_envs=batch.envs,
                unroll_length=batch.brax_unroll,
                num_minibatches=batch.minibatches,
                batch_size=size // batch.minibatches // batch.brax_unroll,
                num_updates_per_batch=EPOCHS,
                discounting=DISCOUNT,
                learning_rate=LEARNING_RATE,
                entropy_cost=ENTROPY,
                reward_scaling=REWARD_SCALE,
                clipping_epsilon=CLIP,
            )
        except Exception as error:
            reports.put(error)

    threading.Thread(target=run).start()
    try:
        for _ in range(iterations):
            if isinstance(score := reports.get(), Exception):
                raise score
            yield between, score
            go_on.put(True)
    finally:
        go_on.put(False)


def put_replicated(tree: Any, devices: list[Any]) -> Any:
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    copies = jax.tree.map(lambda x: np.stack([x] * len(devices)), tree)
    return jax.device_put(copies, NamedSharding(Mesh(np.array(devices), "i"), PartitionSpec("i")))


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    batches = {
        "ant": Batch(1024, 32, 16, 32),  # as jaxes is tuned
        "ant-published": Batch(4096, 80, 32, 5),  # 32 minibatches of 2,048 unrolls of 5 steps
    }
    for name, batch in batches.items():
        brax = functools.partial(with_brax, batch)
        contenders = [
            Contender("jaxes", functools.partial(with_jaxes, batch), is_peer=False),
            Contender("brax", brax),
        ]
        cores = os.cpu_count() or 1
        if on_cpu and cores > 1:
            rows = batch.envs // batch.minibatches
            devices = max(n for n in range(1, cores + 1) if rows % n == 0)
            contenders.append(Contender("brax, a device per core", brax, cpu_devices=devices))
        yield Comparison(f"ppo/{name}", contenders, quick=name == "ant")
    for name in ("LunarLander-v3", "BipedalWalker-v3"):
        pooled, plain = (functools.partial(on_the_host, f"{x}:{name}") for x in ("envpool", "gym"))
        contenders = [Contender("envpool:", pooled, is_peer=False), Contender("gym:", plain)]
        yield Comparison(f"ppo/host/{name}", contenders)
    contenders = [Contender("jaxes", tuned_jaxes, is_peer=False)]
    if not on_cpu:  # on a CPU, brax would outlast any patience
        published = functools.partial(with_brax, batches["ant-published"], eval_every=5)
        contenders.append(Contender("brax", published))
    yield Comparison("ppo/target/ant", contenders, target=6000)
