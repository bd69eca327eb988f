"""The ops on the C++ CPU kernels."""


def obstacle() -> str | None:
    return "the CPU kernels are not built"


bigru = additive_attention = gated_attention_gru = self_matching = bidaf_attention = None
