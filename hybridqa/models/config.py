"""What defines a network. A field added later needs a default that keeps today's behaviour."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkConfig:
    hidden_size: int  # H, for each GRU direction
    attention_size: int  # A
    vector_size: int = 100
    dropout: float = 0.15

    def __post_init__(self) -> None:
        for name in ("hidden_size", "attention_size", "vector_size"):
            size = getattr(self, name)
            if type(size) is not int or not 1 <= size <= 2**20:
                raise ValueError(f"{name} must be a whole number from 1 to 2**20, not {size!r}")
        if type(self.dropout) not in (int, float) or not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {self.dropout!r}")


PRESETS = {
    "small": NetworkConfig(hidden_size=64, attention_size=32),
    "paper": NetworkConfig(hidden_size=200, attention_size=40),
}
