"""`flemme-pc generation`: score a set of generated clouds against a set of references."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from flemme_pc.cli.arguments import MESH_SAMPLES_FOR_SETS
from flemme_pc.cli.clouds import read_sources, warn_if_slow_for_emd
from flemme_pc.cli.devices import choose_device
from flemme_pc.cli.folders import keep_suffixes
from flemme_pc.cli.options import GenerationOptions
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


def run(options: GenerationOptions) -> int:
    entries = keyed(parse_metrics(options.distance), CLOUD_METRICS, "distance")
    metrics = {key: named_distance(*split_entry(entry, "distance")) for key, entry in entries.items()}
    if not metrics:
        raise ValueError(f"--distance must name a distance, got {options.distance!r}")
    device = choose_device(options.device)
    # One stream serves all files, since equal draws would make meshes of one topology seem too close.
    random, notes, errors = np.random.default_rng(options.seed), list[str](), list[str]()
    sets = [
        _read_set(path, options, random, notes, errors) for path in (options.generated, options.reference)
    ]
    for error in errors:
        report("error", error)
    if errors:  # the scores of part of a set would pass for those of the whole
        return 1
    if any(isinstance(metric, EMD) for metric in metrics.values()):
        warn_if_slow_for_emd(sets[0] + sets[1])

    with joined(device, options.backend) as (device, group):
        generated, reference = ([torch.from_numpy(cloud).to(device) for cloud in each] for each in sets)
        scores = scores_by_distance(generated, reference, metrics, group, progress=True)
        if group is not None and group.rank() > 0:
            return 0

    notes = [f"{len(generated)} generated and {len(reference)} reference clouds", *notes]
    if len(generated) != len(reference):
        notes.append("the sets differ in size, which biases COV and 1-NNA")
    if options.normalize:
        notes.append("normalized: each cloud fills the unit ball, and is halved for JSD")
        generated, reference = ([cloud / 2 for cloud in each] for each in (generated, reference))
    try:
        jsd = {"JSD": JSD()(generated, reference)}
    except ValueError as error:
        jsd = {}
        notes.append(f"no JSD, as {error}, or give --normalize")
    _print(scores, jsd, list(dict.fromkeys(notes)), options)
    return 0


def _read_set(
    path: Path, options: GenerationOptions, random: np.random.Generator, notes: list[str], errors: list[str]
) -> list[np.ndarray]:
    """Reads on past a bad file, so that one run names them all."""
    files = keep_suffixes([(path, list_files(path))], POINT_SUFFIXES, notes)[0] if path.is_dir() else [path]
    clouds = []
    for file in tqdm(files, unit="file", delay=1, leave=False, disable=None):
        try:
            for source in read_sources(file):
                cloud = source.cloud(options, options.samples or MESH_SAMPLES_FOR_SETS, random, notes)
                with naming(source.name):
                    clouds.append(to_unit_ball(cloud) if options.normalize else cloud)
            if len(clouds) == 1 and not path.is_dir():
                raise ValueError(
                    f"{path} holds one cloud: give a folder or a stack, or use 'flemme-pc compare'"
                )
        except Exception as error:
            errors.append(describe(error))
    return clouds


def _print(
    scores: dict[str, GenerationScores], jsd: dict[str, float], notes: list[str], options: GenerationOptions
) -> None:
    rows: list[list[str | float]] = [["distance", "MMD", "COV", "1-NNA"]]
    rows += [[name, *values] for name, values in scores.items()]
    if options.json:
        by_name = {name: valid_in_json(values._asdict()) for name, values in scores.items()}
        print(json.dumps({"scores": by_name | jsd, "notes": notes}, indent=2))
    elif options.csv:
        cells = [[*rows[0], *jsd], *([*row, *jsd.values()] for row in rows[1:])]
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
        for note in notes:
            report("note", note)
    else:
        print_with_notes(rows, [*(f"{name} {value:.6g}" for name, value in jsd.items()), *notes])
