"""The kernels that must not spill registers."""

import re

from emulator.launches import short_name
from emulator.timing import Usage, usage

# Instantiations in float64, or for any number of coordinates.
_GENERAL = re.compile(r"<double|, 0\b|walk_trees.*, true>")


def usual_kernels() -> dict[str, Usage]:
    """Those for float32 clouds in 3D, by name."""
    named = {short_name(kernel): used for kernel, used in usage().items()}
    return {name: used for name, used in named.items() if not _GENERAL.search(name)}
