"""Time jaxes beside its peers: `python -m benchmarks`."""

import argparse
import fnmatch
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import cma, engines, es, host, low_rank, own_tasks, ppo, ppo_gymnax, report, robots
from benchmarks.harness import measure

SUITES = [es, cma, low_rank, ppo, ppo_gymnax, host, engines, robots, own_tasks]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PATTERN", help="such as es/ant or 'es/scale/*'")
    parser.add_argument("--full", action="store_true", help="every comparison, not the quick few")
    parser.add_argument("--list", action="store_true", help="print the comparisons' names and stop")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="peers to skip")
    parser.add_argument("--seconds", type=float, default=3, help="to time each contender for")
    parser.add_argument("--patience", type=float, default=300, help="seconds to reach a target")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"), help="a folder")
    args = parser.parse_args()

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        machine = pool.submit(report.describe_machine).result()
    known = [c for suite in SUITES for c in suite.comparisons(on_cpu=machine["platform"] == "cpu")]
    if args.list:
        print("\n".join(comparison.name for comparison in known))
        return
    for pattern in args.only:
        if not fnmatch.filter([comparison.name for comparison in known], pattern):
            parser.error(f"no comparison matches {pattern!r}; --list shows their names")
    if args.only:
        chosen = [c for c in known if any(fnmatch.fnmatch(c.name, p) for p in args.only)]
    else:
        chosen = [c for c in known if c.quick or args.full]

    print(machine, flush=True)
    args.out.mkdir(parents=True, exist_ok=True)
    results: report.Results = []
    for whole in chosen:
        kept = [c for c in whole.contenders if c.name not in args.without]
        comparison = whole._replace(contenders=kept)
        results.append((comparison, list(measure(comparison, args.seconds, args.patience))))
        print(f"\n{report.table(*results[-1])}", flush=True)
        report.write_json(args.out / "results.json", machine, results)
    report.write_plot(args.out / "results.png", machine, results)
    print(f"\nresults.json and results.png are in {args.out}")


if __name__ == "__main__":
    main()
