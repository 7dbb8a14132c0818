"""Builds the host emulator of the CUDA back end, and routes CPU tensors to it."""

import ctypes
import functools
import importlib.util
import os
import subprocess
import sys
import sysconfig
import threading
import weakref
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import cmake
import ninja
import pybind11

from flemme_pc import ops

ROOT = Path(__file__).resolve().parents[1]
H100 = {"seed": 0, "shared_limit": 227 * 1024, "multiprocessors": 132, "error": 0}


class Settings(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in H100)


class Counters(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("launches", "distances", "boxes", "busiest_steps", "busiest_tests")
    )


def _build():
    folder = ROOT / "build" / f"emulator-{sys.implementation.cache_tag}"
    program = Path(cmake.CMAKE_BIN_DIR) / "cmake"
    settings = {
        "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR) / "ninja",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "FLEMME_EMULATOR": "ON",
        "FLEMME_WERROR": os.getenv("FLEMME_PC_WERROR", "OFF"),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(
        [program, "-GNinja", "-S", ROOT / "csrc", "-B", folder, *definitions], check=True, stdout=sys.stderr
    )
    subprocess.run([program, "--build", folder], check=True, stdout=sys.stderr)
    return folder / f"_emulated{sysconfig.get_config_var('EXT_SUFFIX')}"


class Emulator:
    """Stands where a native back end does. Each call may touch only the tensors that were handed to it."""

    def __init__(self, path):
        spec = importlib.util.spec_from_file_location("_emulated", path)
        self._backend = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self._backend)
        self._backend = self._backend.cuda_backend
        self.name, self.splits_mass = self._backend.name, self._backend.splits_mass
        self._library = library = ctypes.CDLL(str(path))
        library.emulator_settings.restype = ctypes.POINTER(Settings)
        library.emulator_counters.restype = ctypes.POINTER(Counters)
        library.emulator_declare.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool]
        library.emulator_run_planted.argtypes = [ctypes.c_void_p, ctypes.c_char]
        library.emulator_run_planted.restype = ctypes.c_char_p
        self.settings = library.emulator_settings().contents
        self.counters = library.emulator_counters().contents
        self._handed = threading.local()
        self._lock = threading.Lock()

    def note_address(self, tensor, address_of):
        address = address_of(tensor)
        if address:
            storage = weakref.ref(tensor.untyped_storage())
            vars(self._handed).setdefault("tensors", []).append((storage, tensor.nbytes, address))
        return address

    def _take_handed(self):
        """Without the freed ones, such as those of a call on the CPU: their memory may now be a block's."""
        handed = vars(self._handed).pop("tensors")
        return [(size, address) for storage, size, address in handed if storage() is not None]

    @contextmanager
    def _memory(self, sizes):
        with self._lock:
            for size, address in sorted(sizes, reverse=True):
                self._library.emulator_declare(address, size, True)
            try:
                yield
            finally:
                self._library.emulator_forget_all()

    def __getattr__(self, operation):
        def call(pairs, resources, *arguments):
            def workspace(size):
                address = resources[2](size)
                self._library.emulator_declare(address, size, False)
                return address

            with self._memory(self._take_handed()):
                try:
                    getattr(self._backend, operation)(pairs, (*resources[:2], workspace), *arguments)
                finally:
                    vars(self._handed).clear()

        return call

    def run_planted(self, numbers, fault):
        """The report on a kernel of csrc/emulator/planted_faults.cu."""
        with self._memory([(numbers.nbytes, numbers.data_ptr())]):
            return self._library.emulator_run_planted(numbers.data_ptr(), fault.encode()).decode()


@functools.cache
def _load():
    return Emulator(_build())


@contextmanager
def emulated(**settings):
    """Runs CPU tensors on an emulated H100, or one with other `settings`, with its counters at zero."""
    emulator = _load()
    for name, value in (H100 | settings).items():
        setattr(emulator.settings, name, value)
    ctypes.memset(ctypes.byref(emulator.counters), 0, ctypes.sizeof(Counters))
    note_address = functools.partial(emulator.note_address, address_of=ops.native.address)
    with (
        mock.patch.dict(ops.native.BACKENDS, cpu=emulator),
        mock.patch.object(ops.native, "address", note_address),
    ):
        yield emulator
