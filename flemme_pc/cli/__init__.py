"""The `flemme-pc` command. Only a command that runs imports torch, so that `--help` answers at once."""

import gc
import importlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from flemme_pc.cli.arguments import build_parser
from flemme_pc.cli.options import OPTIONS
from flemme_pc.cli.text import describe, report

__all__ = ["main"]

# OpenMP's idle threads spin, which makes a command several times slower on a busy machine. Sleeping at once
# would make it a quarter slower on a quiet one, so they spin briefly.
_BRIEF_SPIN = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status: 0, or 1 if anything failed, or 2 for wrong usage."""
    values = vars(build_parser().parse_args(argv))
    name = values.pop("command")
    logging.basicConfig(format="flemme-pc: warning: %(message)s")  # how some file libraries complain
    # Python's own handler would make Ctrl-C wait for a long native call to return.
    interrupt_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report("warning", str(message))
            run = _import_command(name).run
            status = run(OPTIONS[name](**values)) if name in OPTIONS else run()
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`; Python would try to flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        report("error", describe(error))
        return 1
    finally:
        signal.signal(signal.SIGINT, interrupt_handler)


def _import_command(name: str) -> ModuleType:
    """Sets the process up for a short run, unless a caller has loaded torch already."""
    module = f"flemme_pc.cli.{name}"
    if "torch" in sys.modules:
        return importlib.import_module(module)
    if not os.environ.keys() & _BRIEF_SPIN:
        os.environ.update(_BRIEF_SPIN)
    # Searching torch's objects for garbage, as they load and again at exit, would take 0.4 s.
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
