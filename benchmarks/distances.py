"""Time Chamfer and EMD beside the fastest other library, checking every answer.

    python benchmarks/distances.py [SUITE ...] [--data FOLDER] [--json FILE] [--plot FILE]

The exit status is 1 if one of our answers is wrong or missing. A missed target is only marked.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch
from clouds import tables
from clouds.race import Race, Row
from clouds.results import Results, describe_machine
from clouds.suites import SUITES, Case
from clouds.worker import Workers

import flemme_pc


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:15}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="suites, or cpu or gpu for all of theirs; by default all")
    add("--data", type=Path, help="a folder with meshes/ and scans/; by default built-in shapes")
    add("--match", default="", help='run only the cases whose "call workload points" holds this text')
    add("--json", type=Path, help="write the results here, keeping its rows of other cases")
    add("--plot", type=Path, help="draw the accuracy suite's error against time")
    add("--page", type=Path, help="replace the tables of a page such as docs/benchmarks.md")
    add("--no-run", action="store_true", help="measure nothing, and take the results from --json")
    add("--verbose", action="store_true", help="show how every peer did")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "cpu", "gpu"}:
        parser.error(f"no suite is named {', '.join(sorted(unknown))}; there are {', '.join(SUITES)}")
    if arguments.no_run and not (arguments.json and arguments.json.is_file()):
        parser.error("--no-run needs --json with an existing file")
    if arguments.data and not all((arguments.data / kind).is_dir() for kind in ("meshes", "scans")):
        parser.error(f"--data must hold meshes/ and scans/, got {arguments.data}")
    for output in filter(None, (arguments.json, arguments.plot, arguments.page)):
        output.parent.mkdir(parents=True, exist_ok=True)
    return arguments


def chosen_suites(names: Sequence[str]) -> Iterator[str]:
    has_gpu = "cuda" in flemme_pc.backends() and torch.cuda.is_available()
    for name in SUITES:
        family = "gpu" if name.startswith("gpu-") else "cpu"
        if names and name not in names and family not in names:
            continue
        if family == "cpu" or has_gpu:
            yield name
        elif names:
            sys.exit(f"{name} needs a CUDA device and flemme_pc built with CUDA")
        else:
            print(f"{name}: skipped, since there is no CUDA device or back end")


def matches(case: Case, text: str) -> bool:
    return text in f"{case.task.ways[0].name} {case.workload} {case.n}"


def run(arguments: argparse.Namespace, results: Results) -> list[Row]:
    """Prints each row as it comes, and each peer's reason for having no time once a suite."""
    rows: list[Row] = []
    for suite in list(chosen_suites(arguments.suites)):
        cases = [case for case in SUITES[suite]() if matches(case, arguments.match)]
        if not cases:
            continue
        results.machines[suite] = describe_machine([case.device for case in cases])
        print(f"\n{SUITES[suite].__doc__}, on {results.machines[suite]}\n\n{tables.table(tables.COLUMNS)}")
        with closing(Workers()) as workers:
            race = Race(workers, arguments.data)
            for case in cases:
                rows.append(race.measure(suite, case))
                results.record(rows[-1])
                print(tables.line(tables.cells(rows[-1], results.rows)), flush=True)
                if arguments.json:
                    results.write(arguments.json)
        print(tables.peer_notes(rows[-len(cases) :], arguments.verbose), flush=True)
    return rows


def main() -> int:
    arguments = parse_arguments()
    results = Results.read(arguments.json) if arguments.json and arguments.json.exists() else Results()
    rows = results.rows if arguments.no_run else run(arguments, results)
    if not rows:
        sys.exit("no case was measured")
    print(f"\n{tables.summary(rows, results.rows)}")
    if arguments.page:
        results.update_page(arguments.page)
    if arguments.plot:
        from clouds.plot import error_against_time

        error_against_time(results.rows, arguments.plot)
    return int(any(row.is_fault for row in rows))


if __name__ == "__main__":
    sys.exit(main())
