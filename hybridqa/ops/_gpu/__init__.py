"""The ops on the Triton kernels and the CUDA cell."""

MAX_CELL_SIZE = 1024


def triton_obstacle(device, dtype):
    return "the Triton kernels are not built"


def cell_obstacle(device, wide):
    return "the CUDA cell is not built"


bigru = additive_attention = gated_attention_gru = self_matching = bidaf_attention = None
self_matching_on_torch_cell = None
