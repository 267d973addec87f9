"""`jaxes eval`."""

import json
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jaxes.cli.processes import WorkerArguments
from jaxes.cli.report import print_scores
from jaxes.cli.stored import AgentArguments
from jaxes.errors import check_count

if TYPE_CHECKING:
    from jaxes.rollouts import Evaluation


@dataclass(frozen=True, kw_only=True)
class Arguments(WorkerArguments, AgentArguments):
    """Score a run's best agent on episodes that training never saw."""

    episodes: int = 128
    """How many episodes to play."""
    seed: int = 0
    """Picks the episodes."""
    json: bool = False
    """Print JSON, with every return."""


def run(arguments: Arguments) -> None:
    check_count("episodes", arguments.episodes)
    check_count("seed", arguments.seed, least=0)
    folder = arguments.open("env", "policy")
    env = arguments.make_env(arguments.with_workers(folder.config))

    from jaxes.rollouts import evaluate, make_evaluator, memory

    agents = [arguments.agent(run, env) for run in folder.seed_runs()]
    needed = make_evaluator(env, agents[0].policy, "vmap", False).member_bytes(arguments.episodes)
    memory.check_fits(f"playing {arguments.episodes:,} episodes", needed, "use fewer")
    scores = [evaluate(agent, env, arguments.episodes, seed=arguments.seed) for agent in agents]
    seeds = [run.config.loop.seed for run in folder.seed_runs()]
    if arguments.json:
        print(json.dumps(_as_json(seeds, scores), allow_nan=False))
    else:
        print_scores(seeds, scores, "last" if arguments.last else "best")


def _as_json(seeds: list[int], scores: list["Evaluation"]) -> dict[str, Any]:
    import numpy as np

    from jaxes.outputs.confidence import mean_and_margin

    def number(x: float) -> float | None:
        return float(x) if math.isfinite(x) else None

    returns = np.concatenate([score.returns for score in scores])
    report: dict[str, Any] = {
        "return_mean": number(returns.mean()),
        "return_std": number(returns.std()),
        "returns": [number(x) for x in returns],
        "lengths": np.concatenate([score.lengths for score in scores]).tolist(),
    }
    if len(scores) > 1:
        means = [score.return_mean for score in scores]
        mean, margin = mean_and_margin(means)
        report["seed_means"] = {seed: number(x) for seed, x in zip(seeds, means, strict=True)}
        report["confidence_interval"] = [number(mean - margin), number(mean + margin)]
    return report
