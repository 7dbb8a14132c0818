"""Every kernel that nvcc makes runs under the emulator's checks, as built for a new card and an old one."""

import runpy

import pytest
from emulator import H100, T4, build, on_the_cpu
from emulator.launches import short_name

# The back end only asks the runtime whether this one loads.
NEVER_LAUNCHED = {"probe"}


@pytest.mark.parametrize("card", [H100 | {"multiprocessors": 4}, T4], ids=["sm_90", "sm_75"])
def test_every_kernel_is_launched(emulated, card):
    tool = runpy.run_path(str(build.ROOT / "tools" / "every_kernel.py"))
    with emulated(seed=1, **card) as emulator:
        tool["main"]("cpu", on_the_cpu)
    left_out = emulator.kernels(card["architecture"]) - {launch.kernel for launch in emulator.launches}
    assert set(map(short_name, left_out)) == NEVER_LAUNCHED
