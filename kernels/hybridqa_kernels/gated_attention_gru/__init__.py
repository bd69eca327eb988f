"""The gated additive-attention GRU: attention, gate and cell in one persistent kernel each way.

Every word's step has two halves. One is private to an example: the cell's elementwise part, the
attention and the gate. The other is the cell's matrix product, which examples share. `team.py`
says how programs divide the two; `forward.py` and `backward.py` hold the equations; `launch.py`
does the products that need no state, before and after the loop, and says what is saved.
"""

from hybridqa_kernels.gated_attention_gru.launch import Saved, Weights, backward, forward

__all__ = ["Saved", "Weights", "backward", "forward"]
