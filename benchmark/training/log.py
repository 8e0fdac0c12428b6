"""What a record needs to know of training. It is cached with the weights."""

from dataclasses import dataclass, field
from typing import Any

from factbench.data.audit import Audit
from factbench.plugins.meter import Meter


@dataclass
class TrainingLog:
    seconds: dict[str, float] = field(default_factory=dict)  # by phase
    tokens: dict[str, int] = field(default_factory=dict)  # that the harness trained on, by phase
    extra_tokens: int = 0
    gradient_tokens: int = 0
    held_tokens: int = 0
    seen: list[str] = field(default_factory=list)
    breach: str = ""
    micro_batch: int | None = None  # as the trainer settled it
    processes: int = 1
    curve: list[dict[str, Any]] = field(default_factory=list)

    def read_meter(self, meter: Meter) -> None:
        self.extra_tokens, self.gradient_tokens = meter.tokens, meter.gradient_tokens
        self.held_tokens = meter.held_tokens
        self.seen, self.breach = sorted(meter.audit.seen), meter.audit.breach

    def set_meter(self, meter: Meter) -> None:
        meter.tokens, meter.gradient_tokens = self.extra_tokens, self.gradient_tokens
        meter.held_tokens = self.held_tokens
        self.tell(meter.audit)

    def tell(self, audit: Audit) -> None:
        audit.seen.update(self.seen)
        audit.breach = audit.breach or self.breach
