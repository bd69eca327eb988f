from collections.abc import Sequence

_Tensors = Sequence[tuple[str, int, Sequence[int], Sequence[int]]]  # name, address, shape, strides

def instruction_sets() -> list[str]: ...
def has_extension(name: str, /) -> bool: ...
def take_usage() -> dict[str, int]: ...
def run(
    op: str,
    instruction_set: str,
    element_size: int,
    threads: int,
    inputs: _Tensors,
    results: _Tensors,
    upstream: _Tensors,
    grads: _Tensors,
    flags: Sequence[str],
    save: bool,
    /,
) -> None: ...
