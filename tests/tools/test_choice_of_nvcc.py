"""What the build makes of a broken, old or limited nvcc. Only CMake's configure step runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CMAKE = Path(pytest.importorskip("cmake").CMAKE_BIN_DIR) / "cmake"
NINJA = Path(pytest.importorskip("ninja").BIN_DIR) / "ninja"
pybind11 = pytest.importorskip("pybind11")

CSRC = Path(__file__).parents[2] / "csrc"
UNSUPPORTED_HOST = "host_config.h:143:2: error: #error -- unsupported GNU version! gcc 15; see [docs]"


def nvcc(release="12.9", knows="70 75 80 90 100 120", compiling="true"):
    return f"""#!/bin/sh
case "$1" in
  --version) echo "Cuda compilation tools, release {release}, V{release}.86";;
  --list-gpu-code) printf 'sm_%s\\n' {knows};;
  *) {compiling};;
esac
"""


UNUSABLE = {
    "broken": ("#!/bin/sh\necho 'cicc: not found' >&2; exit 127", "nvcc failed: cicc: not found."),
    "silent": ("#!/bin/sh\nexit 3", "nvcc failed: status 3."),
    "not nvcc": ("#!/bin/sh\necho hello", "does not tell its release"),
    "old": (nvcc("11.5"), "release 11.5, which is too old. Reinstall with nvcc 12.0 or later"),
    "host compiler": (
        nvcc(compiling=f"printf '%s\\n' 'In file included from' '{UNSUPPORTED_HOST}' >&2; exit 1"),
        "unsupported GNU version! gcc 15 see docs. Repair it, or name a host compiler",
    ),
}


@pytest.fixture
def cmake(tmp_path):
    """Runs CMake where CUDA_HOME holds a script as its nvcc. Gives the status, and the output on one line."""

    def run(script, *arguments, **variables):
        program = tmp_path / "bin" / "nvcc"
        program.parent.mkdir(exist_ok=True)
        program.write_text(script)
        program.chmod(0o755)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
        environment |= {"CUDA_HOME": str(tmp_path), **variables}
        result = subprocess.run(
            [CMAKE, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    return run


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory):
    """Shared, so that CMake examines the C++ compiler only once."""
    return tmp_path_factory.mktemp("build")


@pytest.fixture
def configure(cmake, build_folder):
    def run(script, mode):
        tools = {
            "CMAKE_MAKE_PROGRAM": NINJA,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        }
        settings = [f"-D{name}={value}" for name, value in (tools | {"FLEMME_CUDA": mode}).items()]
        return cmake(script, "-GNinja", "-S", CSRC, "-B", build_folder, "-UFLEMME_NVCC", *settings)

    return run


@pytest.fixture
def choose(cmake, tmp_path):
    """Runs the choice alone, since CMake itself would not accept a script as its compiler."""
    (tmp_path / "choose.cmake").write_text(
        f'cmake_minimum_required(VERSION 3.24)\ninclude("{CSRC}/cuda/nvcc.cmake")\n'
        'message("chosen: <${architectures}> ${why_no_cuda}")'
    )

    def run(script, mode="AUTO", asked="", **variables):
        settings = f"-DFLEMME_CUDA={mode}", f"-DFLEMME_CUDA_ARCHS={asked}"
        return cmake(script, *settings, "-P", "choose.cmake", **variables)

    return run


@pytest.mark.parametrize(("script", "reason"), UNUSABLE.values(), ids=UNUSABLE)
def test_auto_builds_for_the_cpu_and_keeps_the_reason(configure, build_folder, script, reason):
    status, output = configure(script, "AUTO")
    assert status == 0 and "Only the CPU back end is built" in output and reason in output
    assert reason in (build_folder / "why_no_cuda.h").read_text()
    assert ".cu.o" not in (build_folder / "build.ninja").read_text()


@pytest.mark.parametrize(("script", "reason"), UNUSABLE.values(), ids=UNUSABLE)
def test_on_fails_with_the_reason(configure, script, reason):
    status, output = configure(script, "ON")
    assert status != 0 and reason in output


def test_off_is_a_reason_too(configure, build_folder):
    assert configure(nvcc(), "OFF")[0] == 0
    assert "FLEMME_PC_CUDA=OFF" in (build_folder / "why_no_cuda.h").read_text()


@pytest.mark.parametrize(
    ("release", "knows", "asked", "chosen"),
    [
        ("12.0", "50 70 75 80 86 90", "", "70-real;75-real;80-real;90"),
        ("12.9", "70 75 80 90 100 120 121", "", "70-real;75-real;80-real;90;100-real;120-real"),
        ("13.0", "75 80 90 100 110 120", "", "75-real;80-real;90;100-real;120-real"),
        ("13.0", "75 80 90", "70;90a-real", "90a-real"),
        ("13.0", "75 80 90", "native", "native"),
    ],
)
def test_only_architectures_that_nvcc_knows_are_asked_for(choose, release, knows, asked, chosen):
    status, output = choose(nvcc(release, knows), asked=asked)
    assert status == 0 and output.endswith(f"chosen: <{chosen}>")


def test_an_unknown_architecture_is_named(choose):
    script, reason = nvcc("13.0", "75 90"), "does not know the architectures 70."
    status, output = choose(script, "AUTO", "70")
    assert status == 0 and "chosen: <>" in output and reason in output
    status, output = choose(script, "ON", "70;90")
    assert status != 0 and reason in output


@pytest.mark.parametrize(
    ("variable", "value", "flag"),
    [("CUDAHOSTCXX", "g++-12", "-ccbin g++-12"), ("CUDAFLAGS", "-lenient -O1", "-lenient")],
)
def test_the_trial_heeds_the_variables_that_cmake_does(choose, variable, value, flag):
    script = nvcc(knows="90", compiling=f'echo "$*" | grep -qF -e "{flag}"')
    assert "chosen: <>" in choose(script)[1]
    assert "chosen: <90>" in choose(script, **{variable: value})[1]
