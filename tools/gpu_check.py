"""Build for this machine's GPU, offline, then run the CUDA tests, compute-sanitizer and the benchmarks.

Nothing is installed into the running Python. Every step has a time limit and a log of its own. Once the
build has loaded on the card, a step runs even if another failed.
"""

import argparse
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import torch

ROOT = Path(__file__).resolve().parents[1]
BUNDLE = ROOT / ".gpu-bundle"
PARTS = "tests", "sanitizers", "benchmarks"
_SANITIZERS = "memcheck", "racecheck", "initcheck", "synccheck"
# Wrong answers come first, then streams and graphs. The other tests mostly repeat these through a wrapper.
_MOST_TELLING = (
    "test_worked_cases.py",
    "test_nearest_contract.py",
    "test_auction_contract.py",
    "test_point_cuda.py",
    "test_point_capture.py",
    "test_batch_contract.py",
    "test_random_cases.py",
)
# A CUDA test names the mark, or a fixture that carries it.
_MAY_USE_CUDA = re.compile(r"\b(cuda|device|backend|gpu)\b")
# Where the kernels cannot run, the library computes on the CPU, and the later steps would check nothing.
_LOAD_KERNELS = "import sys, torch, flemme_pc.ops as ops; sys.exit(ops.find_obstacle(torch.device('cuda')))"
_WARM_TORCHBVH = "import torch, torchbvh; torchbvh.BVH(torch.rand(99, 3, device='cuda'))"
# An interrupted pytest gives a worker that hangs 10 seconds, and only then writes its report.
_SECONDS_TO_REPORT = 20


class Outcome(NamedTuple):
    step: str
    passed: bool
    seconds: float
    note: str
    output: str


class Check:
    """Steps run in `folder`, where the checkout's unbuilt package cannot hide the installed one."""

    def __init__(self, folder: Path, results: Path, seconds: float, capability: tuple[int, int]) -> None:
        self.folder, self.results, self.deadline = folder, results, time.monotonic() + seconds
        major, minor = capability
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
        if min(limit, self.deadline - start) <= 0:
            return _announced(Outcome(step, False, 0, "no time was left", ""))
        log = self.results / f"gpu-check-{step}.log"
        try:
            with log.open("w") as file:
                process = subprocess.Popen(
                    list(map(str, command)),
                    cwd=self.folder,
                    env=self.environment | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            return _announced(Outcome(step, False, 0, str(error), ""))
        try:
            # The deadline is read anew each time, since `cancel` moves it.
            while (status := process.poll()) is None and time.monotonic() < min(start + limit, self.deadline):
                time.sleep(0.05)
        finally:
            _end(process)
        seconds, output = time.monotonic() - start, log.read_text(errors="replace")
        note = ("interrupted; " if status is None else "") + output.strip().rpartition("\n")[2]
        return _announced(Outcome(step, status == 0, seconds, note, output))

    def cancel(self) -> None:
        """Interrupts the steps that are running, and lets no other start."""
        self.deadline = time.monotonic()

    def install(self, step: str, limit: float, site: str, *packages: Path) -> Outcome:
        if not packages:
            return Outcome(step, False, 0, "not staged: see `make gpu-bundle`", "")
        offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
        return self.run(
            step, limit, sys.executable, "-m", "pip", "install", *offline, "--target", site, *packages
        )

    def tests(self) -> Outcome:
        report = self.results / "tests.xml"
        options = [
            "-v",
            "-m",
            "cuda",
            "--tb=short",
            f"--junitxml={report}",
            "--continue-on-collection-errors",
        ]
        # A test that hangs leaves its stack. After a kernel has crashed, every test in that process fails.
        options += ["-o", "faulthandler_timeout=60", "--maxfail=100"]
        if importlib.util.find_spec("xdist"):
            # Each worker gets two cores, and one test at a time so that the order holds.
            workers = min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)
            options += [f"--numprocesses={workers}", "--maxschedchunk=1"]
        pytest = sys.executable, "-m", "pytest", *options, *_test_files()
        outcome = self.run("tests", 240, *pytest, OMP_NUM_THREADS="2")
        if outcome.passed and all(
            case.find("skipped") is not None for case in ElementTree.parse(report).iter("testcase")
        ):
            return outcome._replace(passed=False, note="no CUDA test ran")
        return outcome

    def sanitize(self, tool: str) -> Outcome:
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--print-limit=20"]
        # Our kernels have the namespace in their names. initcheck must also see what torch's kernels write.
        if tool != "initcheck":
            sanitizer += ["--kernel-name", "kernel_substring=flemme"]
        script = sys.executable, ROOT / "tools/every_kernel.py"
        # Torch's allocator would hide an overrun, or a read of stale memory, inside its large blocks.
        return self.run(tool, 90, *sanitizer, *script, PYTORCH_NO_CUDA_MEMORY_CACHING="1")

    def benchmarks(self) -> tuple[Outcome, str]:
        """Takes the time that is left. Also gives the summary of the rows that were finished."""
        saved = self.results / "benchmarks.json"
        script = sys.executable, ROOT / "benchmarks/distances.py", "--json", saved
        data = ["--data", self.environment["FLEMME_PC_DATA"]] if "FLEMME_PC_DATA" in self.environment else []
        plot = "--plot", self.results / "error-against-time.png"
        limit = self.deadline - time.monotonic() - 15
        outcome = self.run("benchmarks", limit, *script, "gpu", *data, *plot)
        if not saved.exists():
            return outcome, ""
        note = f"{len(json.loads(saved.read_text(encoding='utf-8'))['rows'])} cases"
        summary = self.run("summary", 15, *script, "--no-run").output
        return outcome._replace(note=note if outcome.passed else f"{note}; {outcome.note}"), summary


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupts the process and its children, so that they can report, and then kills what is left."""
    try:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_REPORT)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _announced(outcome: Outcome) -> Outcome:
    tail = [] if outcome.passed else outcome.output.splitlines()[-15:]
    lines = [f"{outcome.step}: {'done' if outcome.passed else 'FAILED'}", *tail]
    print("\n".join(lines) + "\n", end="", flush=True)  # in one piece, since steps run side by side
    return outcome


def _test_files() -> list[Path]:
    """The files that may hold CUDA tests, most telling first. Others may need libraries that are missing."""
    rank = {name: place for place, name in enumerate(_MOST_TELLING)}
    paths = sorted((ROOT / "tests").rglob("test_*.py"))
    chosen = [path for path in paths if _MAY_USE_CUDA.search(path.read_text(encoding="utf-8"))]
    return sorted(chosen, key=lambda path: rank.get(path.name, len(rank)))


def run_all(check: Check, parts: Collection[str]) -> tuple[list[Outcome], list[Outcome], str]:
    """Our steps, the peers' and the benchmarks' summary."""
    with ThreadPoolExecutor(8) as pool:
        try:
            return _run_steps(check, parts, pool)
        finally:
            check.cancel()  # After a failed build or Ctrl-C, the pool would wait for the peers to compile.


def _run_steps(
    check: Check, parts: Collection[str], pool: ThreadPoolExecutor
) -> tuple[list[Outcome], list[Outcome], str]:
    build = pool.submit(check.install, "build", 200, "flemme", ROOT)
    wheels = check.install("wheels", 30, "wheels", *BUNDLE.glob("wheels/*"))
    compiling = []
    if "benchmarks" in parts:
        compiling = [
            pool.submit(check.install, "chamferdist", 200, "sources", *BUNDLE.glob("sources/*")),
            pool.submit(check.run, "torchbvh", 180, sys.executable, "-c", _WARM_TORCHBVH),
        ]
    ours = [build.result()]
    if ours[-1].passed:
        ours.append(check.run("load", 60, sys.executable, "-c", _LOAD_KERNELS))
    if not ours[-1].passed:
        return ours, [], ""
    if "tests" in parts:
        ours.append(check.tests())
    if "sanitizers" in parts:
        ours += pool.map(check.sanitize, _SANITIZERS)
    peers = [wheels, *(peer.result() for peer in compiling)]
    if "benchmarks" not in parts:
        return ours, peers, ""
    script = sys.executable, ROOT / "benchmarks/generation.py"
    generation = check.run("generation", 60, *script, "--sets", "varied")
    benchmarks, summary = check.benchmarks()
    return [*ours, generation, benchmarks], peers, f"{summary}\n{generation.output}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "build/gpu-check", help="for logs and JSON")
    parser.add_argument("--seconds", type=float, default=540, help="the limit for all steps together")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="what to run after the build")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} in {sys.executable} sees no CUDA device")
    results = arguments.results.resolve()
    results.mkdir(parents=True, exist_ok=True)
    # An earlier run's files would pass for this one's.
    for pattern in ("gpu-check-*.log", "tests.xml", "benchmarks.json", "error-against-time.png"):
        for path in results.glob(pattern):
            path.unlink()
    # A shell starts a background job with interrupts ignored, and the steps would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Path(folder), results, arguments.seconds, torch.cuda.get_device_capability())
        ours, peers, summary = run_all(check, arguments.only)
    print(
        f"{summary}\n{torch.cuda.get_device_name()}, torch {torch.__version__}. Details are in {results}.\n"
    )
    for outcomes, failure in ((peers, "missing"), (ours, "FAILED")):
        for step, passed, seconds, note, _ in outcomes:
            print(f"{step:16}{'ok' if passed else failure:9}{seconds:4.0f} s  {note[:90]}")
    return int(not all(outcome.passed for outcome in ours))


if __name__ == "__main__":
    sys.exit(main())
