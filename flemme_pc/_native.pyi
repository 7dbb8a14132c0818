from collections.abc import Callable, Sequence

_Side = tuple[int, int, int, int, int]
_Pairs = tuple[_Side, _Side, int, int, bool]
_Resources = tuple[int, int, Callable[[int], int]]

class Backend:
    name: str
    splits_mass: bool
    def find_obstacle(self) -> str: ...
    def nearest(
        self, pairs: _Pairs, resources: _Resources, manhattan: bool, index: Sequence[int]
    ) -> None: ...
    def auction(
        self,
        pairs: _Pairs,
        resources: _Resources,
        options: tuple[bool, float, float, float, float],
        outputs: Sequence[int],
    ) -> None: ...
    def mean_cost(
        self,
        pairs: _Pairs,
        resources: _Resources,
        cost: int,
        index: Sequence[int],
        value: int,
        terms: Sequence[int],
    ) -> None: ...
    def mean_cost_gradient(
        self,
        pairs: _Pairs,
        resources: _Resources,
        cost: int,
        index: Sequence[int],
        upstream: int,
        gradient: Sequence[int],
    ) -> None: ...

shares_per_point: int
cpu_backends: list[Backend]
cuda_backend: Backend | None
why_no_cuda: str
