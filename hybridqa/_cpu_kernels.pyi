from collections.abc import Sequence

_Tensors = Sequence[tuple[int, Sequence[int], Sequence[int]]]  # address, shape, strides

def instruction_sets() -> list[str]: ...
def run(
    op: str,
    instruction_set: str,
    element_size: int,
    threads: int,
    inputs: _Tensors,
    results: _Tensors,
    grads: _Tensors,
    save: bool,
    reverse: bool,
    /,
) -> None: ...
