"""Runs the shell commands of a page or, where they install or measure, checks what they name."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import torch.distributed.run

from flemme_pc.cli import main

ROOT = Path(__file__).resolve().parents[2]
SMALL_DEMO = ["--steps", "3", "--points", "32"]


def run(line):
    match words := [word for word in shlex.split(line, comments=True) if not re.match(r"[A-Z_]+=", word)]:
        case []:
            pass
        case ["flemme-pc", *arguments] | ["python", "-m", "flemme_pc", *arguments]:
            assert main(arguments + (SMALL_DEMO if arguments[0] == "demo" else [])) == 0, line
        case ["torchrun", *arguments]:  # as one process; tests/sets has several
            launch = torch.distributed.run.parse_args(arguments)
            assert launch.module, line
            run(shlex.join(["python", "-m", launch.training_script, *launch.training_script_args]))
        case ["python", script, *_] if script.startswith("examples/"):
            with patch.object(sys, "argv", words[1:]):
                runpy.run_path(str(ROOT / script), run_name="__main__")
        case _:
            check(line)


def check(line):
    match shlex.split(line, comments=True):
        case [setting, *rest] if re.match(r"[A-Z_]+=", setting):
            check(shlex.join(rest))
        case ["pip", "install" | "wheel", *arguments]:
            project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
            for extra in ",".join(re.findall(r"\[(.*?)\]", " ".join(arguments))).split(","):
                assert not extra or f"\n{extra} = [" in project, f"there is no extra {extra}: {line}"
        case ["make", *arguments]:
            # The make that runs these tests hands its own ARGS down.
            dry_run = ["env", "-u", "MAKEFLAGS", "-u", "ARGS", "make", "-n", *arguments]
            recipe = subprocess.run(dry_run, cwd=ROOT, capture_output=True, text=True)
            assert recipe.returncode == 0, recipe.stderr
            for call in re.findall(r"python3? (\S+\.py.*)", recipe.stdout):
                check(f"python {call}")
        case ["python", script, *arguments] if script.endswith(".py"):
            source = (ROOT / script).read_text(encoding="utf-8")
            for option in re.findall(r"(?<!\S)--[\w-]+", " ".join(arguments)):
                assert f'"{option}"' in source, f"{script} has no option {option}"
        case [script, *_] if "/" in script:
            assert (ROOT / script).is_file(), line
        case _:
            raise AssertionError(f"this command is neither run nor checked: {line}")
