"""What a backend is, and the pass that it is given to run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import nn

from icswidget.data.samples import Sample
from icswidget.models.head import Head
from icswidget.models.network import Network
from icswidget.models.recording import Leaf, RawPass, Recording, record_pass
from icswidget.support.versions import Runtime


@dataclass(frozen=True)
class ForwardPass:
    """A pass without gradients. It gives the logits, and what each of the heads needs to start from its layer."""

    network: Network
    heads: Sequence[Head] = ()

    def __call__(self, module: nn.Module, batch: Sample, name: str = "an item") -> RawPass:
        """Run the network's module, or a copy of it. `name` says in messages what the batch is."""
        if not self.heads:
            return {}, {}, self.network.returned(batch, name, module)
        outputs_of = {call for head in self.heads for call in head.calls}
        inputs_of = {head.site.call.id for head in self.heads if head.site.before}
        return record_pass(self.network, module, batch, name, outputs_of, inputs_of, self._keeps)

    def _keeps(self, leaf: Leaf) -> bool:
        return any(head.keeps(leaf) for head in self.heads)

    def read(self, raw: RawPass) -> Recording:
        return Recording.of(self.network, raw)

    def has_batch_axis(self, recording: Recording) -> bool:
        """Whether every layer kept its batch axis, which `squeeze()` takes from a batch of one."""
        return all(head.fits(recording) for head in self.heads)

    def probe_samples(self, rows: int) -> list[Sample]:
        """The items to check a backend on: the network's second probe and its first, in turn."""
        return [self.network.probes[(row + 1) % 2] for row in range(rows)]

    def matches_probes(self, recording: Recording, tolerance: float) -> bool:
        """Whether a pass over `probe_samples` gave what the model itself gives."""
        if self.heads:
            return self.has_batch_axis(recording) and all(h.matches_probe(recording, tolerance) for h in self.heads)
        expected = self.network.probe_logits.flip(0)[: recording.rows]
        return self.network.close(recording.logits[:2], expected, tolerance)


class Backend(ABC):
    """One way to run a pass, a batch at a time."""

    # How far its values may lie from the model's own, as a share of a tensor's largest value.
    rounding: float
    ready = False  # whether it is offered batches
    obstacle: str | None = None  # why it is not used, as the end of a sentence, if results are to say so

    def __init__(self, forward: ForwardPass) -> None:
        self.forward = forward

    @abstractmethod
    def expect(self, passes: int) -> None:
        """Become `ready`, if the backend suits the model and this many inputs repay setting it up."""

    @abstractmethod
    def run(self, batch: Sample, name: str) -> list[Recording] | None:
        """Run consecutive parts of the batch. The last part may have more rows than were left.

        None hands the batch, unchanged, to the next backend.
        """

    def expect_gradients(self, passes: float) -> None:  # noqa: B027
        """Take note that the heads will compute gradients worth this many passes."""

    def prepare_heads(self) -> None:  # noqa: B027
        """Make the heads faster for those gradients, if the backend can."""

    def successor(self, forward: ForwardPass) -> Self:
        """A backend of this kind for another pass of the same model."""
        return type(self)(forward)

    @property
    def runtime(self) -> Runtime | None:
        """What results say of the backend once it has been used. With None, they say that torch ran the model."""
        return None
