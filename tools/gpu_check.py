"""Build for this machine's GPU, offline, then run the CUDA tests, compute-sanitizer and the benchmarks.

Nothing is installed into the running Python. Every step has a time limit, and runs even if another failed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import torch

ROOT = Path(__file__).resolve().parents[1]
BUNDLE = ROOT / ".gpu-bundle"
_SANITIZERS = "memcheck", "racecheck", "initcheck", "synccheck"
_WARM_TORCHBVH = "import torch, torchbvh; torchbvh.BVH(torch.rand(99, 3, device='cuda'))"


class Outcome(NamedTuple):
    step: str
    passed: bool
    seconds: float
    note: str
    output: str


class Check:
    """Steps run in `folder`, where the checkout's unbuilt package cannot hide the installed one."""

    def __init__(self, folder: Path, results: Path, seconds: float) -> None:
        self.folder, self.results, self.deadline = folder, results, time.monotonic() + seconds
        major, minor = torch.cuda.get_device_capability()
        sites = [str(folder / site) for site in ("flemme", "wheels", "sources")]
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [*sites, os.getenv("PYTHONPATH")])),
            "PYTHONUNBUFFERED": "1",
            "FLEMME_PC_CUDA": "ON",
            "FLEMME_PC_CUDA_ARCHS": f"{major}{minor}",
            "TORCH_CUDA_ARCH_LIST": f"{major}.{minor}",
        }
        if (BUNDLE / "data").is_dir():
            self.environment.setdefault("FLEMME_PC_DATA", str(BUNDLE / "data"))

    def run(self, step: str, limit: float, *command: object, **variables: str) -> Outcome:
        start = time.monotonic()
        limit = max(min(limit, self.deadline - start), 0)
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                process = subprocess.Popen(
                    list(map(str, command)),
                    cwd=self.folder,
                    env=self.environment | variables,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                return self._logged(Outcome(step, False, 0, str(error), ""))
            try:
                status = process.wait(limit)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            log.seek(0)
            output = log.read()
        note = f"stopped after {limit:.0f} s" if status is None else output.strip().rpartition("\n")[2]
        return self._logged(Outcome(step, status == 0, time.monotonic() - start, note, output))

    def _logged(self, outcome: Outcome) -> Outcome:
        with (self.results / "gpu-check.log").open("a") as log:
            log.write(f"\n##### {outcome.step}\n{outcome.output}")
        tail = [] if outcome.passed else outcome.output.splitlines()[-15:]
        lines = [f"{outcome.step}: {'done' if outcome.passed else 'FAILED'}", *tail]
        print("\n".join(lines) + "\n", end="", flush=True)  # in one piece, since steps run side by side
        return outcome

    def install(self, step: str, limit: float, site: str, *packages: Path) -> Outcome:
        if not packages:
            return Outcome(step, False, 0, "not staged: see `make gpu-bundle`", "")
        offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
        return self.run(
            step, limit, sys.executable, "-m", "pip", "install", *offline, "--target", site, *packages
        )

    def tests(self) -> Outcome:
        report = self.results / "tests.xml"
        pytest = sys.executable, "-m", "pytest", "-q", "-m", "cuda", "--tb=short", f"--junitxml={report}"
        outcome = self.run("pytest -m cuda", 130, *pytest, ROOT / "tests")
        if outcome.passed and all(
            case.find("skipped") is not None for case in ElementTree.parse(report).iter("testcase")
        ):
            return outcome._replace(passed=False, note="no CUDA test ran")
        return outcome

    def sanitize(self, tool: str) -> Outcome:
        sanitizer = "compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--print-limit=20"
        script = sys.executable, ROOT / "tools/every_kernel.py"
        # Torch's allocator would hide an overrun, or a read of stale memory, inside its large blocks.
        return self.run(tool, 90, *sanitizer, *script, PYTORCH_NO_CUDA_MEMORY_CACHING="1")

    def benchmarks(self) -> tuple[Outcome, str]:
        """Takes the time that is left. Also gives the summary of the rows that were finished."""
        saved = self.results / "benchmarks.json"
        script = sys.executable, ROOT / "benchmarks/distances.py", "--json", saved
        data = ["--data", self.environment["FLEMME_PC_DATA"]] if "FLEMME_PC_DATA" in self.environment else []
        plot = "--plot", self.results / "error-against-time.png"
        outcome = self.run("benchmarks", self.deadline - time.monotonic() - 15, *script, "gpu", *data, *plot)
        if not saved.exists():
            return outcome, ""
        note = f"{len(json.loads(saved.read_text(encoding='utf-8'))['rows'])} cases"
        summary = self.run("summary", 15, *script, "--no-run").output
        return outcome._replace(note=note if outcome.passed else f"{note}; {outcome.note}"), summary


def run_all(check: Check) -> tuple[list[Outcome], list[Outcome], str]:
    """Our steps, the peers' and the benchmarks' summary. The peers compile while our first steps run."""
    with ThreadPoolExecutor(8) as pool:
        build = pool.submit(check.install, "build", 200, "flemme", ROOT)
        chamferdist = pool.submit(check.install, "chamferdist", 200, "sources", *BUNDLE.glob("sources/*"))
        wheels = check.install("peers' wheels", 30, "wheels", *BUNDLE.glob("wheels/*"))
        torchbvh = pool.submit(check.run, "torchbvh", 180, sys.executable, "-c", _WARM_TORCHBVH)
        ours = [build.result(), check.tests(), *pool.map(check.sanitize, _SANITIZERS)]
        peers = [wheels, chamferdist.result(), torchbvh.result()]
    script = sys.executable, ROOT / "benchmarks/generation.py"
    generation = check.run("generation", 60, *script, "--sets", "varied")
    benchmarks, summary = check.benchmarks()
    return [*ours, generation, benchmarks], peers, f"{summary}\n{generation.output}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "build/gpu-check", help="for the log and JSON")
    parser.add_argument("--seconds", type=float, default=465, help="the limit for all steps together")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} in {sys.executable} sees no CUDA device")
    results = arguments.results.resolve()
    results.mkdir(parents=True, exist_ok=True)
    for name in ("gpu-check.log", "tests.xml", "benchmarks.json", "error-against-time.png"):
        (results / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        ours, peers, summary = run_all(Check(Path(folder), results, arguments.seconds))
    print(
        f"{summary}\n{torch.cuda.get_device_name()}, torch {torch.__version__}. Details are in {results}.\n"
    )
    for outcomes, failure in ((peers, "missing"), (ours, "FAILED")):
        for step, passed, seconds, note, _ in outcomes:
            print(f"{step:16}{'ok' if passed else failure:9}{seconds:4.0f} s  {note[:90]}")
    return int(not all(outcome.passed for outcome in ours))


if __name__ == "__main__":
    sys.exit(main())
