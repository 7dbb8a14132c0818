"""`flemme-pc generation`: score a set of generated clouds against a set of references."""

import csv
import json
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from flemme_pc.cli.arguments import MESH_SAMPLES_FOR_SETS
from flemme_pc.cli.clouds import read_sources, warn_if_slow_for_emd
from flemme_pc.cli.devices import choose_device
from flemme_pc.cli.folders import keep_suffixes
from flemme_pc.cli.ranks import joined
from flemme_pc.cli.results import print_with_notes, valid_in_json
from flemme_pc.cli.selection import parse_metrics
from flemme_pc.cli.text import describe, report
from flemme_pc.common.registry import keyed, split_entry
from flemme_pc.geometry.normalizing import to_unit_ball
from flemme_pc.io.errors import naming
from flemme_pc.io.folders import list_files
from flemme_pc.io.points import POINT_SUFFIXES
from flemme_pc.metrics import EMD, JSD, GenerationScores
from flemme_pc.metrics.clouds.paper import CLOUD_METRICS
from flemme_pc.metrics.sets.generation import scores_by_distance
from flemme_pc.metrics.sets.matrix import named_distance


def run(arguments: Namespace) -> int:
    entries = keyed(parse_metrics(arguments.distance), CLOUD_METRICS, "distance")
    metrics = {key: named_distance(*split_entry(entry, "distance")) for key, entry in entries.items()}
    if not metrics:
        raise ValueError(f"--distance must name a distance, got {arguments.distance!r}")
    device = choose_device(arguments.device)
    reader = _SetReader(arguments)
    sets = reader.read(arguments.generated), reader.read(arguments.reference)
    for error in reader.errors:
        report("error", error)
    if reader.errors:  # the scores of part of a set would pass for those of the whole
        return 1
    if any(isinstance(metric, EMD) for metric in metrics.values()):
        warn_if_slow_for_emd(sets[0] + sets[1])

    with joined(device, arguments.backend) as (device, group):
        generated, reference = ([torch.from_numpy(cloud).to(device) for cloud in each] for each in sets)
        scores = scores_by_distance(generated, reference, metrics, group, progress=True)
        if group is not None and group.rank() > 0:
            return 0

    notes = [f"{len(generated)} generated and {len(reference)} reference clouds", *reader.notes]
    if len(generated) != len(reference):
        notes.append("the sets differ in size, which biases COV and 1-NNA")
    if arguments.normalize:
        notes.append("normalized: each cloud fills the unit ball, and is halved for JSD")
        generated, reference = ([cloud / 2 for cloud in each] for each in (generated, reference))
    try:
        jsd = {"JSD": JSD()(generated, reference)}
    except ValueError as error:
        jsd = {}
        notes.append(f"no JSD, as {error}, or give --normalize")
    _print(scores, jsd, list(dict.fromkeys(notes)), arguments)
    return 0


class _SetReader:
    """Reads on past a bad file, so that one run names them all."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.notes: list[str] = []
        self.errors: list[str] = []
        # One stream for all files: equal draws would make meshes of one topology seem too close.
        self.random = np.random.default_rng(arguments.seed)

    def read(self, source: Path) -> list[np.ndarray]:
        paths = [source]
        if source.is_dir():
            (paths,) = keep_suffixes([(source, list_files(source))], POINT_SUFFIXES, self.notes)
        clouds = []
        for path in tqdm(paths, unit="file", delay=1, leave=False, disable=None):
            try:
                clouds += self._read_file(path)
            except Exception as error:
                self.errors.append(describe(error))
        if len(clouds) == 1 and not source.is_dir():
            self.errors.append(
                f"{source} holds one cloud: give a folder or a stack, or use 'flemme-pc compare'"
            )
        return clouds

    def _read_file(self, path: Path) -> list[np.ndarray]:
        samples, clouds = self.arguments.samples or MESH_SAMPLES_FOR_SETS, []
        for source in read_sources(path):
            cloud = source.cloud(self.arguments, samples, self.random, self.notes)
            with naming(source.name):
                clouds.append(to_unit_ball(cloud) if self.arguments.normalize else cloud)
        return clouds


def _print(
    scores: dict[str, GenerationScores], jsd: dict[str, float], notes: list[str], arguments: Namespace
) -> None:
    rows: list[list[str | float]] = [["distance", "MMD", "COV", "1-NNA"]]
    rows += [[name, *values] for name, values in scores.items()]
    if arguments.json:
        by_name = {name: valid_in_json(values._asdict()) for name, values in scores.items()}
        print(json.dumps({"scores": by_name | jsd, "notes": notes}, indent=2))
    elif arguments.csv:
        cells = [[*rows[0], *jsd], *([*row, *jsd.values()] for row in rows[1:])]
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
        for note in notes:
            report("note", note)
    else:
        print_with_notes(rows, [*(f"{name} {value:.6g}" for name, value in jsd.items()), *notes])
