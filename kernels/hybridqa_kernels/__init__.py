"""hybridqa's Triton kernels and their launchers. Call them through `hybridqa.ops`.

A launcher takes `[B, n, width]` tensors whose rows are evenly spaced (a contiguous tensor, or a
column slice of one), contiguous weights, and int64 lengths, which the kernels clamp. Widths are
compile-time constants; batch sizes and lengths never are. In a kernel, a name that ends in `_ptr`
is an address, and one in capitals is a constant.
"""
