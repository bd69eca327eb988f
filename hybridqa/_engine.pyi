from collections.abc import Sequence

import numpy as np

# A weight; a side, for its lengths; a buffer, a column and a width; or None, if it is unused.
_Operands = dict[str, np.ndarray | int | tuple[int, int, int] | None]

def instruction_sets() -> list[str]: ...
def has_extension(name: str, /) -> bool: ...

class Program:
    def __init__(self, instruction_set: str, buffers: Sequence[tuple[int, int]], /) -> None: ...
    def prepare(self, weight: np.ndarray, bits: int, /) -> None: ...
    def add_step(
        self, name: str, inputs: _Operands, results: _Operands, flags: Sequence[str], /
    ) -> None: ...
    def run(
        self,
        tables: dict[str, np.ndarray],
        rows: np.ndarray,
        passages: Sequence[np.ndarray],
        questions: Sequence[np.ndarray],
        /,
    ) -> list[np.ndarray] | None: ...
