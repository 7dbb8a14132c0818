"""Routes CPU tensors to the CUDA back end, which runs on the emulator."""

import functools
import importlib.util
import threading
import weakref
from contextlib import contextmanager
from unittest import mock

from flemme_pc import ops

from . import build
from .launches import Launch

H100 = {"architecture": 90, "shared_limit": 227 * 1024, "multiprocessors": 132}
T4 = {"architecture": 75, "shared_limit": 64 * 1024, "multiprocessors": 40}


def _import(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Emulator:
    """Stands where a native back end does. Each call may touch only the tensors that were handed to it."""

    def __init__(self, path):
        self._backend = _import("_emulated", path).cuda_backend
        self.controls = _import("_controls", path)
        self._launches = []
        self._kernels = {}
        self._handed = threading.local()
        self._lock = threading.Lock()

    def kernels(self, architecture):
        """The signatures of the back end's kernels. The first call builds and loads their PTX."""
        if architecture not in self._kernels:
            before = set(self.controls.kernels(architecture))
            for ptx in build.texts(f"sm_{architecture}"):
                self.controls.load(architecture, ptx)
            self._kernels[architecture] = set(self.controls.kernels(architecture)) - before
        return self._kernels[architecture]

    def reset(self, **settings):
        self.kernels(settings["architecture"])
        self.controls.configure(**settings)
        self.controls.take_launches()
        self._launches = []

    @property
    def launches(self):
        """Every kernel and memset since `emulated` was entered."""
        self._launches += [Launch.from_native(*launch) for launch in self.controls.take_launches()]
        return self._launches

    def note_address(self, tensor, address_of):
        address = address_of(tensor)
        if address:
            storage = weakref.ref(tensor.untyped_storage())
            vars(self._handed).setdefault("tensors", []).append((storage, address, tensor.nbytes))
        return address

    def take_handed(self):
        """Without the freed ones, such as those of a call on the CPU, whose memory may be in other use."""
        handed = vars(self._handed).pop("tensors", [])
        return [(address, size) for storage, address, size in handed if storage() is not None]

    @contextmanager
    def _lending(self, buffers, are_written=True):
        with self._lock:
            for address, size in buffers:
                self.controls.declare(address, size, are_written)
            try:
                yield
            finally:
                self.controls.forget_memory()
                vars(self._handed).clear()

    def __getattr__(self, name):
        attribute = getattr(self._backend, name)
        return functools.partial(self._call, attribute) if callable(attribute) else attribute

    def _call(self, method, *arguments):
        """An operation takes one `ops.native.Call`. Other methods take nothing."""
        if not arguments:
            return method()
        (call,) = arguments

        def workspace(size):
            address = call.workspace(size)
            self.controls.declare(address, size, False)
            return address

        with self._lending(self.take_handed()):
            return method(call._replace(workspace=workspace))

    def launch(self, kernels, *tensors, blocks=1, threads=64, cluster=1, shared=0, is_workspace=False):
        """Runs test kernels in turn, named with spaces between. Returns the last one's cudaError_t."""
        _load_samples()
        addresses = [tensor.data_ptr() for tensor in tensors]
        with self._lending([(tensor.data_ptr(), tensor.nbytes) for tensor in tensors], not is_workspace):
            return [
                self.controls.launch(name, blocks, threads, cluster, shared, addresses)
                for name in kernels.split()
            ][-1]


@functools.cache
def load():
    """The one emulator. The first call builds it."""
    return Emulator(build.library())


@functools.cache
def _load_samples():
    for ptx in build.texts("samples"):
        load().controls.load(H100["architecture"], ptx)


@contextmanager
def emulated(*, seed=0, error=0, checks=True, **card):
    """Runs CPU tensors on an emulated card, and gives the `Emulator`.

    Args:
        seed: picks the order of blocks, warps and lanes. The cycle model needs 0.
        error: a cudaError_t with which every call of the runtime fails.
        checks: whether to look for races and unwritten reads, which takes most of the time.
        card: whatever differs from `H100`.
    """
    emulator = load()
    emulator.reset(seed=seed, error=error, checks=checks, **H100 | card)
    note_address = functools.partial(emulator.note_address, address_of=ops.native.address)
    with (
        mock.patch.dict(ops.native.BACKENDS, cpu=emulator),
        mock.patch.object(ops.native, "address", note_address),
    ):
        yield emulator


def is_active():
    return isinstance(ops.native.BACKENDS["cpu"], Emulator)


def run_emulated(function, *arguments):
    """For another process, which does not inherit an `emulated` context."""
    with emulated():
        return function(*arguments)


def on_the_cpu():
    """A context that leaves the emulator for a while, to get the CPU back end's answer."""
    return mock.patch.dict(ops.native.BACKENDS, cpu=ops.native.CPU_BACKEND)
