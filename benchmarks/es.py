"""A generation of OpenAI-ES: jaxes fused, jaxes under vmap, evosax, and a plain CPU baseline."""

import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks import plain
from benchmarks.harness import Comparison, Contender

SIGMA, LEARNING_RATE = 0.05, 0.01
HEALTHY = {"terminate_when_unhealthy": False}
# Arguments under which no episode ends early, so that every contender does the same work.
ENDLESS: dict[str, dict[str, Any]] = {
    "brax:ant": HEALTHY,
    "brax:halfcheetah": {},
    "brax:hopper": HEALTHY,
    "brax:humanoid": HEALTHY,
    "brax:humanoidstandup": {},
    "brax:walker2d": HEALTHY,
    "gymnax:Acrobot-v1": {"link_mass_1": 100.0, "link_mass_2": 100.0},
    "gymnax:CartPole-v1": {"theta_threshold_radians": 1e9, "x_threshold": 1e9},
    "gymnax:MountainCar-v0": {"goal_position": 9.0},
    "gymnax:MountainCarContinuous-v0": {"goal_position": 9.0},
    "gymnax:Pendulum-v1": {},
}
QUICK = ("es/ant", "es/CartPole-v1")
TARGETS = {"es/target/CartPole-v1": 475, "es/target/ant": 3000}


class Work(NamedTuple):
    env: str
    env_args: dict[str, Any]
    hidden: tuple[int, ...]
    population: int
    episodes: int
    steps: int


def build(work: Work, engine: str, **settings: Any) -> Any:
    import jaxes

    return jaxes.es(
        jaxes.make_env(work.env, **work.env_args),
        jaxes.MLP(hidden=work.hidden),
        population=work.population,
        episodes=work.episodes,
        max_steps=work.steps,
        sigma=SIGMA,
        learning_rate=LEARNING_RATE,
        engine=engine,
        tuned=False,
        **settings,
    )


def with_jaxes(work: Work, engine: str, **settings: Any) -> Iterator[tuple[float, float]]:
    import jax

    algo = build(work, engine, **settings)
    state, step = jax.jit(algo.init)(jax.random.key(0)), jax.jit(algo.step)
    while True:
        state, metrics = jax.block_until_ready(step(state))
        yield metrics["env_steps"].item(), metrics["return_mean"].item()


def evosax_problem(work: Work) -> Any:
    import flax.linen as nn
    import jax.numpy as jnp
    from evosax import problems
    from evosax.problems.networks import MLP

    import jaxes
    from jaxes.envs import Discrete
    from jaxes.policies.actions import output_size

    space = jaxes.make_env(work.env).action_space
    squash = jnp.argmax if isinstance(space, Discrete) else nn.tanh
    policy = MLP((*work.hidden, output_size(space)), output_fn=lambda x, key: squash(x))
    family, name = work.env.split(":")
    sizes = {"episode_length": work.steps, "num_rollouts": work.episodes}
    if family == "gymnax":
        return problems.GymnaxProblem(name, policy, env_params=work.env_args, **sizes)
    env_args = {"backend": "spring"} | work.env_args
    return problems.BraxProblem(name, policy, env_kwargs=env_args, **sizes)


def with_evosax(work: Work) -> Iterator[tuple[float, float]]:
    """The whole generation is jitted, and the population is sharded over JAX's devices."""
    import jax
    import optax
    from evosax.algorithms import Open_ES
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    from jaxes.envs.brax_import import quietly

    key = jax.random.key(0)
    with quietly():
        problem = evosax_problem(work)
    solution = problem.sample(key)
    schedule, optimizer = optax.constant_schedule(SIGMA), optax.adam(LEARNING_RATE)
    strategy = Open_ES(work.population, solution, optimizer=optimizer, std_schedule=schedule)
    settings, mesh = strategy.default_params, Mesh(jax.devices(), "member")

    @jax.jit
    def generation(key: jax.Array, search: Any, statistics: Any) -> Any:
        key, ask_key, play_key, tell_key = jax.random.split(key, 4)
        members, search = strategy.ask(ask_key, search, settings)
        members = jax.lax.with_sharding_constraint(
            members, NamedSharding(mesh, PartitionSpec("member"))
        )
        fitness, statistics, _ = problem.eval(play_key, members, statistics)
        search, _ = strategy.tell(tell_key, members, -fitness, search, settings)
        replicated = NamedSharding(mesh, PartitionSpec())
        return jax.lax.with_sharding_constraint(
            (key, search, statistics), replicated
        ), fitness.mean()

    state = (key, strategy.init(key, solution, settings), problem.init(key))
    state = jax.device_put(state, NamedSharding(mesh, PartitionSpec()))
    compiled = generation.lower(*state).compile()  # once, though the state's weak types change
    while True:
        state, score = jax.block_until_ready(compiled(*state))
        yield work.population * work.episodes * work.steps, score.item()


def contenders(work: Work, on_cpu: bool, every: bool) -> list[Contender]:
    fused, evosax = (
        functools.partial(with_jaxes, work, "fused"),
        functools.partial(with_evosax, work),
    )
    chosen = [Contender("jaxes", fused, is_peer=False)]
    if every:
        chosen.append(Contender("jaxes, second run", fused, is_peer=False, warm=True))
        chosen.append(
            Contender("jaxes, vmap", functools.partial(with_jaxes, work, "vmap"), is_peer=False)
        )
    chosen.append(Contender("evosax", evosax))
    cores = os.cpu_count() or 1
    if on_cpu and cores > 1:
        devices = max(n for n in range(1, cores + 1) if work.population % n == 0)
        chosen.append(Contender("evosax, a device per core", evosax, cpu_devices=devices))
    if every and work.env in plain.COUNTERPARTS:
        run = functools.partial(plain.openai_es, work.env, work.hidden, work.population, work.steps)
        chosen.append(Contender("gymnasium, numpy, process pool", run))
    return chosen


def works(on_cpu: bool) -> Iterator[tuple[str, Work]]:
    ant = Work("brax:ant", HEALTHY, (32,) * 4, 256, 1 if on_cpu else 16, 1000)
    yield "es/ant", ant
    for name, endless in ENDLESS.items():
        family, short = name.split(":")
        for backend in ("spring", "positional") if family == "brax" else ():
            if (short, backend) != ("ant", "spring"):
                # On a CPU, evosax would take up to a minute for each generation of 1,000 steps.
                is_cheap = (short, backend) == ("hopper", "spring")
                steps = 100 if on_cpu and not is_cheap else 1000
                args = endless | {"backend": backend}
                yield f"es/{short}-{backend}", ant._replace(env=name, env_args=args, steps=steps)
        if family == "gymnax":
            yield f"es/{short}", Work(name, endless, (16,), 256 if on_cpu else 4096, 1, 500)

    cartpole = Work("gymnax:CartPole-v1", ENDLESS["gymnax:CartPole-v1"], (16,), 256, 1, 500)
    for population in (32, 2560, 65_536):
        yield f"es/scale/population-{population}", cartpole._replace(population=population)
    yield "es/scale/steps-5000", cartpole._replace(steps=5000)
    for hidden in ((160,), (128, 128)):
        yield f"es/scale/hidden-{'x'.join(map(str, hidden))}", cartpole._replace(hidden=hidden)
    yield "es/target/CartPole-v1", cartpole._replace(env_args={})
    yield "es/target/ant", ant._replace(env_args={})


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    for name, work in works(on_cpu):
        quick = name in QUICK
        yield Comparison(name, contenders(work, on_cpu, every=quick), quick, TARGETS.get(name))
