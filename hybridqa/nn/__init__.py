"""Thin modules over `hybridqa.ops`: each owns its parameters and holds no back end logic."""

from hybridqa.nn._layers import (
    AdditiveAttention,
    BiDAFAttention,
    BiGRU,
    GatedAttentionGRU,
    SelfMatching,
)
from hybridqa.nn._pointer import PointerNet

__all__ = [
    "AdditiveAttention",
    "BiDAFAttention",
    "BiGRU",
    "GatedAttentionGRU",
    "PointerNet",
    "SelfMatching",
]
