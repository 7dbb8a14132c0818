"""Builds the emulator and the PTX under build/."""

import functools
import os
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

from . import nvcc

SOURCES = Path(__file__).resolve().parent / "native"
ROOT = SOURCES.parents[2]

find_nvcc = functools.cache(nvcc.find)


def why_unavailable():
    """None where the emulator can be built."""
    if sys.platform != "linux":
        return "the emulator runs on Linux only"
    return (
        None
        if find_nvcc()
        else "the emulator needs nvcc 12 or later; `make test` fetches one where PyPI has it"
    )


def _folder():
    if reason := why_unavailable():
        raise RuntimeError(reason)
    compiler = zlib.crc32(bytes(find_nvcc()))
    return ROOT / "build" / f"emulator-{sys.implementation.cache_tag}-{compiler:08x}"


def _run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise RuntimeError(f"The emulator did not build:\n{result.stdout}")


def _build(target):
    # These exist only where the emulator is available.
    import fcntl

    import cmake
    import ninja
    import pybind11

    folder, program = _folder(), Path(cmake.CMAKE_BIN_DIR) / "cmake"
    settings = {
        "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR) / "ninja",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "NVCC": find_nvcc(),
        "FLEMME_WERROR": os.getenv("FLEMME_PC_WERROR", "OFF"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _run(program, "-GNinja", "-S", SOURCES, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items()))
        _run(program, "--build", folder, "--target", target, "--parallel", str(len(os.sched_getaffinity(0))))


def library():
    """The path of the native modules."""
    _build("_emulated")
    return _folder() / f"_emulated{sysconfig.get_config_var('EXT_SUFFIX')}"


def texts(target):
    """The contents of the files that a target of native/CMakeLists.txt makes."""
    _build(target)
    return [Path(path).read_text() for path in (_folder() / f"{target}.list").read_text().split(";")]
