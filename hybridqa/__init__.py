"""The hybrid attention network for extractive question answering, on fused kernels."""
