"""A process for each contender, so that one that is missing, crashes or hangs costs only its own result."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import best_times, watch_memory

from .contender import Answer, Contender, Job

# Forking a process that has imported torch is instant, and safe while it has run neither OpenMP nor CUDA.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["torch", "scipy.optimize", "scipy.spatial"])
_WARM_UP_POINTS = 64


class Failure(Exception):
    """Why a contender has no result."""


class Trial(NamedTuple):
    answer: Answer
    seconds: float
    megabytes: float | None


class Session:
    """The side in the contender's process."""

    def __init__(self) -> None:
        self.warmed_up: set[tuple[int, ...]] = set()

    def load(self, contender: Contender, x: np.ndarray, y: np.ndarray, device: str) -> None:
        """Prepares the job, and gets imports and compilation out of the way."""
        self.device = device
        clouds = [torch.from_numpy(cloud).to(device) for cloud in (x, y)]
        # A GPU's kernels are chosen and compiled for each shape.
        sample = clouds if device == "cuda" else [c[:2, :_WARM_UP_POINTS].contiguous() for c in clouds]
        if (shape := tuple(sample[0].shape)) not in self.warmed_up:
            self._finished(contender.prepare(*sample))
            self.warmed_up.add(shape)
        self.job = contender.prepare(*clouds)

    def trial(self) -> Trial:
        megabytes, start = watch_memory(self.device), time.perf_counter()
        result = self._finished(self.job)
        measured = (time.perf_counter() - start) / self.job.repeats, megabytes()
        # Memory that a CUDA graph took at capture cannot be seen in its replay.
        return Trial(self.job.read(result), measured[0], measured[1] if self.job.repeats == 1 else None)

    def best_time(self, seconds: float) -> float:
        return best_times([lambda: self._finished(self.job)], seconds, rounds=1)[0] / self.job.repeats

    def interrupt(self, delay: float) -> float:
        """Seconds from a Ctrl-C, pressed `delay` seconds into the job, until KeyboardInterrupt."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pressed = time.perf_counter() + delay
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                self.job.run()
        except KeyboardInterrupt:
            return time.perf_counter() - pressed
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    def unload(self) -> None:
        vars(self).pop("job", None)
        torch.cuda.empty_cache()

    def _finished(self, job: Job) -> Any:
        result = job.run()
        if self.device == "cuda":
            torch.cuda.synchronize()
        return result


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    session = Session()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(method(session, *arguments))
        except Exception as error:
            connection.send(Failure(f"{type(error).__name__}: {error}".splitlines()[0][:160]))


class Workers:
    """Starts each contender's process on first use, and anew after a failure."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[Any, Connection]] = {}
        self._unusable: dict[str, Failure] = {}

    def call(self, contender: Contender, method: Callable[..., Any], *arguments: Any, limit: float) -> Any:
        """Runs a method of `Session`, or raises `Failure` within `limit` seconds."""
        name = contender.name
        if name in self._unusable:
            raise self._unusable[name]
        if name not in self._running:
            self._start(name)
        connection = self._running[name][1]
        try:
            connection.send((method, arguments))
            result = connection.recv() if connection.poll(limit) else Failure(f"stopped after {limit:.2g} s")
        except (EOFError, ConnectionError):
            result = Failure("its process died")
        if isinstance(result, Failure):
            self._stop(name)  # after a CUDA error the process is of no further use
            if method is Session.load and str(result).startswith(("stopped", "Module", "Import")):
                self._unusable[name] = result
            raise result
        return result

    def unload(self) -> None:
        """Frees every process's clouds and cached GPU memory for the next case."""
        for _, connection in self._running.values():
            connection.send((Session.unload, ()))
            connection.recv()

    def close(self) -> None:
        for name in list(self._running):
            self._stop(name)

    def _start(self, name: str) -> None:
        here, there = _PROCESSES.Pipe()
        process = _PROCESSES.Process(target=_serve, args=(there,))
        process.start()
        there.close()
        self._running[name] = process, here

    def _stop(self, name: str) -> None:
        process, connection = self._running.pop(name)
        process.kill()
        process.join()
        connection.close()
