"""Every fenced block of the documentation is run or checked, and one of an unknown kind fails."""

import math
import re
import textwrap
from pathlib import Path
from unittest.mock import patch

import page_commands
import page_inputs
import pytest
from page_commands import ROOT

from flemme_pc import config, metrics

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md")),
]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"\d+(\.\d+)?(e-?\d+)?")


def cells(line, read_figure):
    return [read_figure(word) if FIGURE.fullmatch(word) else word for word in line.split()]


def assert_printed(block, output, *, compare_figures):
    """Each line of the block must be a line of the output, whatever its alignment."""
    tolerance = {"rel": 1e-5} if compare_figures else {"abs": math.inf}
    printed = [cells(line, float) for line in output.splitlines()]
    for line in filter(str.strip, block.splitlines()):
        expected = cells(line, lambda figure: pytest.approx(float(figure), **tolerance))
        assert expected in printed, f"no example printed {line!r}"


def run_page(text, namespace, capsys):
    blocks = BLOCK.findall(text)
    assert len(re.findall(r"^[ >]*(```|~~~)", text, re.MULTILINE)) == 2 * len(blocks), "a fence is malformed"
    for language, block in blocks:
        block = textwrap.dedent(block)
        if language == "python":
            exec(block, namespace)
        elif language == "yaml":
            Path("train.yaml").write_text(block, encoding="utf-8")
            config.load("train.yaml")
        elif language == "sh" or block.startswith(("pip ", "python ")):
            for line in block.replace("\\\n", " ").splitlines():
                page_commands.run(line)
        else:  # what the command on its first line prints, or else the block before it
            assert not language, f"blocks of {language} are neither run nor checked"
            command = ""
            if block.startswith("$ "):
                command, _, block = block[2:].partition("\n")
                page_commands.run(command)
            output = capsys.readouterr().out
            assert_printed(block, output, compare_figures=page_inputs.gives_the_figures_of(command))
    for command in re.findall(r"`((?:make |pip install |python \S+\.py)[^`]*)`", BLOCK.sub("", text)):
        page_commands.check(command)


@pytest.fixture(autouse=True)
def _in_a_folder_of_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    page_inputs.write_files(tmp_path)
    with patch.dict(metrics.METRICS):  # a page adds one
        yield


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, capsys):
    if page == "docs/generation.md":
        page_inputs.write_generation_sets(Path())
    run_page((ROOT / page).read_text(encoding="utf-8"), page_inputs.names_given_to(page), capsys)


@pytest.mark.parametrize(
    "text",
    [
        "```cpp\nint x;\n```",
        "```python title\nx = 1\n```",
        "```\nwords that nothing printed\n```",
        "```python\nprint('CD 0.5')\n```\n```\nCD 999\n```",
        "```\n$ flemme-pc compare part.stl part.stl\nCD 999\n```",
        "```sh\ncurl somewhere\n```",
        "```sh\nflemme-pc compare missing.ply lidar_target.ply\n```",
        "```sh\nmake nothing\n```",
        "```sh\nmake benchmark ARGS=--nothing\n```",
        "`pip install '.[nothing]'`",
    ],
)
def test_a_wrong_or_unknown_example_fails(text, capsys):
    with pytest.raises(AssertionError):
        run_page(text, {}, capsys)
