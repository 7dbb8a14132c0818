"""How tools/gpu_check.py treats its steps, with stand-ins for the build, the tests and the sanitizer."""

import importlib.util
import os
import signal
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the CUDA back end is for Linux")

spec = importlib.util.spec_from_file_location("gpu_check", Path(__file__).parents[2] / "tools/gpu_check.py")
gpu_check = importlib.util.module_from_spec(spec)
spec.loader.exec_module(gpu_check)


@pytest.fixture
def check(tmp_path):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # as the script's main does
    yield gpu_check.Check(tmp_path, tmp_path, 100, (9, 0))
    signal.signal(signal.SIGINT, handler)


def write_tests(monkeypatch, root, **bodies):
    monkeypatch.setattr(gpu_check, "ROOT", root)
    (root / "tests").mkdir()
    (root / "pytest.ini").write_text("[pytest]\nmarkers = cuda")
    for name, body in bodies.items():
        text = f"import time, pytest\n@pytest.mark.cuda\ndef {name}():\n    {body}\n"
        (root / "tests" / f"{name}.py").write_text(text)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_step_passes_or_fails_by_its_status_and_leaves_a_log(check):
    good = check.run("good", 9, "sh", "-c", "echo first; echo $FLEMME_PC_CUDA_ARCHS >&2")
    assert good.passed and good.note == "90"
    assert (check.results / "gpu-check-good.log").read_text() == "first\n90\n"
    assert not check.run("bad", 9, "false").passed
    missing = check.run("missing", 9, check.folder / "nothing")
    assert not missing.passed and "No such file" in missing.note


def test_a_late_step_is_interrupted_and_fails_even_if_it_ends_well(check):
    outcome = check.run("late", 1, "sh", "-c", "trap 'echo evidence; exit 0' INT; sleep 60")
    assert not outcome.passed and outcome.note == "interrupted; evidence" and outcome.seconds < 15


def test_a_step_that_ignores_the_interrupt_is_killed_with_its_children(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "_SECONDS_TO_REPORT", 0.2)
    outcome = check.run("deaf", 1, "sh", "-c", "trap '' INT; sleep 60 & echo $!; wait")
    assert not outcome.passed and outcome.seconds < 15
    deadline = time.monotonic() + 10
    while is_running(int(outcome.output)):
        assert time.monotonic() < deadline


def test_no_step_starts_after_the_deadline(check):
    check.cancel()
    assert check.run("late", 9, "touch", "started").note == "no time was left"
    assert not (check.folder / "started").exists()


def test_the_most_telling_tests_exist_and_come_first():
    names = [path.name for path in gpu_check._test_files()]
    assert tuple(names[: len(gpu_check._MOST_TELLING)]) == gpu_check._MOST_TELLING
    assert "test_pairwise.py" in names and "test_polygons.py" not in names


def test_interrupted_tests_keep_their_failures(check, monkeypatch, tmp_path):
    """The failure is seen only if its file runs before the one that hangs, against the alphabet."""
    hang = "time.sleep(1); open('hanging', 'w').close(); time.sleep(60)"
    write_tests(monkeypatch, tmp_path, test_hang=hang, test_worked_cases="assert 6 * 7 == 41")
    with gpu_check.ThreadPoolExecutor(1) as pool:
        running = pool.submit(check.tests)
        while not (running.done() or (tmp_path / "hanging").exists()):
            time.sleep(0.05)
        check.cancel()
    outcome = running.result()
    assert outcome.note.startswith("interrupted") and "1 failed" in outcome.output
    assert "(6 * 7) == 41" in outcome.output and "(6 * 7) == 41" in (tmp_path / "tests.xml").read_text()


@pytest.mark.parametrize(("body", "passes"), [("assert True", True), ("pytest.skip()", False)])
def test_tests_that_all_skip_are_a_failure(check, monkeypatch, tmp_path, body, passes):
    write_tests(monkeypatch, tmp_path, test_one=body)
    assert check.tests().passed == passes


@pytest.mark.parametrize("tool", gpu_check._SANITIZERS)
def test_the_sanitizers_check_only_our_kernels_but_for_initcheck(check, tmp_path, tool):
    (tmp_path / "compute-sanitizer").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "compute-sanitizer").chmod(0o755)
    check.environment["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    arguments = check.sanitize(tool).note
    assert f"--tool={tool}" in arguments and arguments.endswith("every_kernel.py")
    assert ("--kernel-name kernel_substring=flemme" in arguments) == (tool != "initcheck")


def stand_in(check, monkeypatch, **scripts):
    """Runs a shell script in place of each step's command; by default one that succeeds."""
    run = check.run
    monkeypatch.setattr(
        check, "run", lambda step, *_, **__: run(step, 60, "sh", "-c", scripts.get(step, "true"))
    )
    monkeypatch.setattr(check, "tests", lambda: check.run("tests"))


@pytest.mark.parametrize(("failing", "steps"), [("build", ["build"]), ("load", ["build", "load"])])
def test_nothing_follows_a_build_that_fails_or_does_not_load(check, monkeypatch, failing, steps):
    stand_in(check, monkeypatch, torchbvh="exec sleep 60", **{failing: "sleep 0.3; false"})
    start = time.monotonic()
    ours, _, _ = gpu_check.run_all(check, gpu_check.PARTS)
    assert [outcome.step for outcome in ours] == steps and not ours[-1].passed
    assert time.monotonic() - start < 30


@pytest.mark.parametrize(
    ("parts", "steps"),
    [
        (gpu_check.PARTS, ["tests", *gpu_check._SANITIZERS, "generation", "benchmarks"]),
        (["tests"], ["tests"]),
    ],
)
def test_the_chosen_parts_run_even_after_failed_tests(check, monkeypatch, parts, steps):
    stand_in(check, monkeypatch, tests="false")
    ours, _, _ = gpu_check.run_all(check, parts)
    assert [outcome.step for outcome in ours] == ["build", "load", *steps]
    assert [outcome.step for outcome in ours if not outcome.passed] == ["tests"]
