"""Conditional sampling, imputation and rebalancing, beside their peers.

Results are appended to --results, and those already there are not run again. The tables printed cover the whole file.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import peers, tables
from benchmarks.data import add_folders
from benchmarks.measure import markdown
from benchmarks.results import read_results, run_once
from benchmarks.steering import conditions, imputation, rebalancing

# Each piece's function, tables and methods.
PIECES = {
    "known-answer": (conditions.known_answer, list(conditions.MADE_UP), ["ours"]),
    "segment": (conditions.segment, ["adult"], ["ours"]),
    "imputation": (imputation.run, list(tables.PUBLIC), imputation.METHODS),
    "rebalancing": (rebalancing.run, list(tables.PUBLIC), rebalancing.METHODS),
}
METHODS = list(dict.fromkeys(method for *_, methods in PIECES.values() for method in methods))


def report(path: Path) -> None:
    for piece, (_, names, methods) in PIECES.items():
        results = [result for result in read_results(path) if result["piece"] == piece]
        results.sort(key=lambda result: (names.index(result["table"]), methods.index(result["method"])))
        if results:
            rows = [{"table": r["table"], "method": r["method"]} | row for r in results for row in r["rows"]]
            print(f"\n### {piece}\n\n{markdown(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "data")
    parser.add_argument("--results", type=Path, default=Path("steering.jsonl"))
    parser.add_argument("--pieces", nargs="+", choices=PIECES, default=list(PIECES))
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS, help="none: only print")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--again", action="store_true", help="run the chosen results again, and replace them")
    parser.add_argument("--environments", type=Path, default=peers.ENVIRONMENTS, help="where peers are installed")
    args = parser.parse_args()

    def rows(piece: str, name: str, method: str) -> dict[str, object]:
        with threadpool_limits(1):
            return {"rows": list(PIECES[piece][0](name, method, args))}

    for piece in args.pieces:
        for name, method in itertools.product(*PIECES[piece][1:]):
            if method in args.methods and name in (args.tables or [name]):
                key = {"piece": piece, "table": name, "method": method}
                run_once(args.results, key, partial(rows, piece, name, method), args.again)
    report(args.results)


if __name__ == "__main__":
    main()
