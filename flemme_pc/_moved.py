"""Lets the pickles that version 0.1.0 wrote open. A pickle names the module in which each class was then."""

import sys
from importlib import abc, import_module, machinery
from types import ModuleType

# Each module of today, and the former modules whose classes it has.
_FORMERLY = {
    "distances.chamfer": "chamfer",
    "distances.emd": "emd",
    "evaluation.checkpoint": "config.checkpoint",
    "evaluation.evaluator": "config.evaluator",
    "evaluation.predictions": "config.predictions",
    "geometry.mesh": "io.mesh",
    "losses": "losses.density_aware losses.dice losses.elementwise losses.kl losses.point_cloud "
    "losses.structural",
    "metrics": "metrics.intensity metrics.occupancy metrics.overlap metrics.paper metrics.point_cloud "
    "metrics.rand_index metrics.surface",
    "metrics.images.instances": "metrics.instances",
}
_HOMES = {f"flemme_pc.{old}": f"flemme_pc.{new}" for new, olds in _FORMERLY.items() for old in olds.split()}


class _Redirect(abc.MetaPathFinder, abc.Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> machinery.ModuleSpec | None:
        return machinery.ModuleSpec(name, self) if name in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_HOMES[module.__name__])


sys.meta_path.append(_Redirect())
