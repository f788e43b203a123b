"""Where a ledger stands: what is labeled, pending, skipped, and held out for validation."""

from collections import Counter
from typing import Any

from al_lightning.labels.ledger import Entry, Ledger

Key = int | str
"""What an answer is about: an image's content where that is on record, or else the sample id."""


class Standing:
    def __init__(self, ledger: Ledger) -> None:
        with ledger.transaction():
            self.settings: dict[str, Any] = ledger.settings()
            self.requests, entries, skipped = ledger.requests(), ledger.entries(), ledger.skipped()
        self.classes: list[str] = self.settings.get("classes") or []
        self.labels: dict[Key, Entry] = {entry.key: entry for entry in entries}
        self.first_cycles = {entry.key: entry.cycle for entry in reversed(entries)}
        self.corrections = len(entries) - len(self.labels)
        self.requested: dict[Key, tuple[int | str, int]] = {
            request.key(sample): (sample, cycle)
            for cycle, request in self.requests.items()
            for sample in request.samples
        }
        """The (id, cycle) under which each was asked for."""
        self.validation = {
            request.key(sample)
            for request in self.requests.values()
            for sample in request.validation
        }
        self.skipped = skipped - self.labels.keys()
        self.pending = [k for k in self.requested if k not in self.labels and k not in self.skipped]

    @property
    def training(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.labels.items() if key not in self.validation}

    @property
    def class_counts(self) -> Counter[str]:
        """How many labels each class has, those with none included."""
        counts = Counter(dict.fromkeys(self.classes, 0))
        counts.update(str(entry.label) for entry in self.labels.values())
        return counts

    def untouched(self, cycle: int) -> bool:
        """Whether this cycle asked for labels, and not one answer has come."""
        request, pending = self.requests[cycle], set(self.pending)
        return bool(request.samples) and all(request.key(s) in pending for s in request.samples)
