from contextlib import nullcontext

import pytest

from hybridqa.ops import _cpu


@pytest.fixture
def case(request):
    """A `cases.Case`, with its instruction set in force."""
    name = request.param.target.instruction_set
    if request.param.interpreted:
        pytest.importorskip("triton")
    with _cpu.use_instruction_set(name) if name else nullcontext():
        yield request.param
