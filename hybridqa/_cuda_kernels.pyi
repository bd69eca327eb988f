from collections.abc import Sequence

def packed_bytes(dtype: str, hidden: int) -> int: ...
def bigru(
    *,
    dtype: str,
    backward: bool,
    batch: int,
    words: int,
    hidden: int,
    lengths: int,
    grus: Sequence[Sequence[int]],
    packed: int,
    device: int,
    stream: int,
    projected: int,
    states: int,
    saved: int = 0,
    recurrent: int = 0,
    bias_grads: int = 0,
) -> None: ...
