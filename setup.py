"""Builds the native module with CMake and Ninja. Neither step needs torch.

FLEMME_PC_CUDA (ON, OFF or AUTO), FLEMME_PC_CUDA_ARCHS and FLEMME_PC_WERROR set the options of
csrc/CMakeLists.txt.
"""

import os
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if sys.platform == "win32":
    # The native code needs POSIX and the vector types of GCC or Clang.
    sys.exit(
        "flemme_pc does not build on Windows itself. Install it inside WSL, the Windows Subsystem for Linux."
    )

DEFAULTS = {"CUDA": "AUTO", "CUDA_ARCHS": "", "WERROR": "OFF"}


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        settings = {
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.get_ext_fullpath(extension.name)).resolve().parent,
            **{f"FLEMME_{name}": os.getenv(f"FLEMME_PC_{name}", value) for name, value in DEFAULTS.items()},
        }
        # A cache from an earlier build would name tools in an environment that pip has since deleted.
        configure = ["cmake", "--fresh", "-GNinja", "-S", "csrc", "-B", self.build_temp]
        subprocess.run([*configure, *(f"-D{name}={value}" for name, value in settings.items())], check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


setup(ext_modules=[Extension("flemme_pc._native", sources=[])], cmdclass={"build_ext": CMakeBuild})
