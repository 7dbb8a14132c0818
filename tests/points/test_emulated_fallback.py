"""Where the kernels cannot run on a GPU, everything is computed on the CPU, with one warning that says why.

The real CUDA back end asks the emulator's runtime, which answers with CUDA's own error codes.
"""

import os
import subprocess
import sys
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import emulator
import numpy as np
import pytest
import torch
from point_calls import CALLS, small_batch
from point_oracles import assert_same, random_pair, value_and_gradients

import flemme_pc
from flemme_pc import _native, losses, metrics, ops
from flemme_pc.cli import devices, main

OUT_OF_MEMORY, OLD_DRIVER, NO_CODE_FOR_CARD = 2, 35, 209
DRIVER_ADVICE, CARD_ADVICE = "Update the driver", "FLEMME_PC_CUDA_ARCHS"
ADVICE = {
    OLD_DRIVER: DRIVER_ADVICE,
    36: DRIVER_ADVICE,  # cudaErrorCallRequiresNewerDriver
    200: DRIVER_ADVICE,  # cudaErrorInvalidKernelImage
    222: DRIVER_ADVICE,  # cudaErrorUnsupportedPtxVersion
    NO_CODE_FOR_CARD: CARD_ADVICE,
    98: CARD_ADVICE,  # cudaErrorInvalidDeviceFunction
    218: CARD_ADVICE,  # cudaErrorInvalidPtx
    221: CARD_ADVICE,  # cudaErrorJitCompilerNotFound
    223: CARD_ADVICE,  # cudaErrorJitCompilationDisabled
}
CARD = torch.device("cuda", 0)


@contextmanager
def serving(kind, backend):
    """Gives devices of this kind that back end, or none, and forgets what was known about them."""
    backends = {"cpu": ops.native.CPU_BACKEND} | ({kind: backend} if backend else {})
    with (
        mock.patch.dict(ops.native.BACKENDS, backends, clear=True),
        mock.patch.object(torch.cuda, "device", nullcontext),
    ):
        ops.fallback._ask_once.cache_clear()
        try:
            yield
        finally:
            ops.fallback._ask_once.cache_clear()


@pytest.fixture
def torch_sees_a_card(monkeypatch):
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "get_device_name": "A card"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=answer))


@pytest.mark.parametrize(("error", "advice"), ADVICE.items())
def test_each_error_of_an_unsuited_machine_has_its_advice(emulated, error, advice):
    with emulated(error=error) as card, serving("cuda", card):
        assert advice in ops.find_obstacle(CARD)


def test_a_card_that_suits_is_used_and_asking_launches_nothing(emulated, torch_sees_a_card):
    with emulated() as card, serving("cuda", card):
        assert ops.find_obstacle(CARD) is None and devices.choose_device(None).type == "cuda"
        assert not card.launches


def test_an_error_that_may_pass_raises_and_is_not_remembered(emulated):
    with emulated() as card, serving("cuda", card):
        with emulated(error=OUT_OF_MEMORY), pytest.raises(RuntimeError, match="out of memory"):
            ops.find_obstacle(CARD)
        with emulated():
            assert ops.find_obstacle(CARD) is None


def test_each_card_is_asked_once_and_only_when_it_is_used():
    backend = mock.Mock(**{"find_obstacle.side_effect": ["", "Too old."]})
    with serving("cuda", backend):
        flemme_pc.chamfer_distance(*random_pair(9))
        backend.find_obstacle.assert_not_called()
        found = [ops.find_obstacle(torch.device("cuda", index)) for index in (0, 1, 0, 1)]
    assert found == [None, "Too old."] * 2


def test_a_rocm_torch_never_reaches_the_cuda_runtime(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    with serving("cuda", backend := mock.Mock()):
        assert "ROCm" in ops.find_obstacle(CARD)
    assert not backend.mock_calls


@pytest.mark.skipif(not _native.cuda_backend or torch.cuda.is_available(), reason="needs CUDA but no GPU")
def test_the_real_runtime_without_a_driver():
    try:
        obstacle = _native.cuda_backend.find_obstacle()
    except RuntimeError as error:
        pytest.skip(f"there is a driver: {error}")
    if not obstacle:
        pytest.skip("there is a card, though torch cannot use it")
    assert DRIVER_ADVICE in obstacle


@pytest.mark.parametrize(("obstacle", "name"), [("", "nearest"), ("Too old.", "nearest_synchronising")])
def test_torch_compile_can_be_the_first_to_ask(monkeypatch, obstacle, name):
    monkeypatch.setattr(ops.operators, "_GRAPH_DEVICES", ("meta",))
    torch.compiler.reset()
    targets = []

    def compiler(module, inputs):
        targets.extend(str(node.target) for node in module.graph.nodes)
        return module

    with serving("meta", mock.Mock(**{"find_obstacle.return_value": obstacle})):
        torch.compile(flemme_pc.chamfer_distance, backend=compiler, fullgraph=True)(*small_batch("meta"))
    torch.compiler.reset()
    assert f"flemme_pc.{name}.default" in targets


def test_the_warning_can_be_made_an_error_at_every_call():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "flemme_pc computes on the CPU")
        for _ in range(2):
            with pytest.raises(RuntimeWarning, match="no meta back end"):
                ops.to_backend(torch.empty(9, 3, device="meta"))


def check_every_call(error):
    """Torch's lazy device plays the card, since it holds values and is not the CPU."""
    from torch._lazy import ts_backend

    ts_backend.init()
    calls = [*CALLS.values(), losses.ChamferLoss(), losses.EMDLoss(), flemme_pc.pairwise]
    scores = [
        *(lambda x, y, metric=metric: metric()(x[0], y[0]) for metric in metrics.CLOUD_METRICS.values()),
        metrics.generation_scores,
    ]
    on_cpu = small_batch("cpu")
    on_card = [cloud.to("lazy") for cloud in on_cpu]
    with (
        emulator.emulated(error=error) as card,
        serving("lazy", card),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        for call in calls:
            found = value_and_gradients(call, *on_card)
            assert all(part.device.type == "lazy" for part in found)
            assert_same(found, value_and_gradients(call, *on_cpu))
        for score in scores:
            assert score(*on_card) == pytest.approx(score(*on_cpu), rel=1e-5)
    (warning,) = (warning for warning in caught if "flemme_pc" in str(warning.message))
    print(warning.category.__name__, warning.message)


@pytest.mark.parametrize("error", [OLD_DRIVER, NO_CODE_FOR_CARD], ids=["old driver", "no code for the card"])
def test_values_and_gradients_are_right_after_one_warning(emulated, error):
    """In a new process, since the lazy device can be set up only once."""
    pytest.importorskip("torch._lazy.ts_backend")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    result = subprocess.run(
        [sys.executable, __file__, str(error)], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("RuntimeWarning flemme_pc computes on the CPU")
    assert ADVICE[error] in result.stdout


@pytest.mark.parametrize("command", ["compare", "generation"])
def test_a_command_uses_the_cpu_with_one_warning(emulated, torch_sees_a_card, tmp_path, capsys, command):
    paths = [str(tmp_path / name) for name in ("x.npy", "y.npy")]
    for path, clouds in zip(paths, small_batch("cpu"), strict=True):
        np.save(path, clouds[0] if command == "compare" else clouds)
    assert main([command, *paths, "--device", "cpu"]) == 0
    expected = capsys.readouterr()
    with emulated(error=OLD_DRIVER) as card, serving("cuda", card):
        assert main([command, *paths]) == 0
    out, err = capsys.readouterr()
    assert out == expected.out and err.count("warning") == 1 and DRIVER_ADVICE in err


def test_ranks_do_not_all_open_the_first_card(torch_sees_a_card, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    with serving("cuda", backend := mock.Mock()):
        assert devices.choose_device(None) == torch.device("cuda")
    backend.find_obstacle.assert_not_called()


def test_info_says_why_a_card_is_unused(emulated, torch_sees_a_card, capsys):
    with emulated(error=NO_CODE_FOR_CARD) as card, serving("cuda", card):
        assert main(["info"]) == 1
    out = capsys.readouterr().out
    assert "A card: unused, so distances are computed on the CPU" in out and CARD_ADVICE in out


def test_info_and_the_warning_say_why_cuda_was_not_built(torch_sees_a_card, monkeypatch, capsys):
    monkeypatch.setattr(ops.native, "WHY_NO_CUDA", "nvcc is too old.")
    with serving("cuda", None):
        assert main(["info"]) == 0
        with pytest.warns(RuntimeWarning, match="no cuda back end. nvcc is too old"):
            assert devices.choose_device(None).type == "cpu"
    assert "not built. nvcc is too old." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("m", "lengths", "launches"),
    [(13, None, False), (20, [19, 7, 9], False), (20, [20, 7, 9], True)],
    ids=["unequal", "all lengths unequal", "one length equal"],
)
def test_only_samples_of_equal_sizes_reach_the_card(emulated, m, lengths, launches):
    x, y = random_pair(20, m, batch=3)
    expected = flemme_pc.match(x, y, x_lengths=lengths)
    with emulated() as card:
        found = flemme_pc.match(x, y, x_lengths=lengths)
        assert bool(card.launches) == launches
    assert found.converged.all()
    assert_same([found.cost[1:], found.index[1:]], [expected.cost[1:], expected.index[1:]])


if __name__ == "__main__":
    check_every_call(int(sys.argv[1]))
