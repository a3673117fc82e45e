"""What differs between an ECG and a PPG."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vitalgate_edge.model.card import SignalKind


class Part(NamedTuple):
    name: str
    span_s: tuple[float, float]
    """From and to so long after the beat's time."""


@dataclass(frozen=True)
class Kind:
    name: SignalKind
    lowest_rate_hz: float
    """Below this rate of sampling, beats are not looked for."""
    rate_hz: float
    """The detector works within a few percent of this rate."""
    highest_hz: float
    """Faster waves, such as mains hum, are filtered out."""
    baseline_s: float
    """The mean over this long is taken off."""
    gain_floor: float
    """The weight of the whole window's size in the gain. With more, a pause stays quiet."""
    hiding_s: float
    """A hole that is longer than this could hide a beat."""
    least_confidence: float
    """`vitalgate beats` lists a peak from this confidence up."""
    stride: int
    """The samples in a frame. The network answers once for each frame."""
    parts: tuple[Part, ...]
    """Of a beat. The first is its core."""

    @property
    def frame_s(self) -> float:
        return self.stride / self.rate_hz

    @property
    def weights_path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.npz")


ECG = Kind(
    "ecg",
    lowest_rate_hz=100,
    rate_hz=128,
    highest_hz=36,
    baseline_s=0.7,
    gain_floor=1.0,
    hiding_s=0.04,
    least_confidence=0.45,
    stride=4,
    parts=(
        Part("QRS", (-0.08, 0.1)),
        Part("P wave", (-0.24, -0.06)),
        Part("early P wave", (-0.38, -0.16)),
        Part("T wave", (0.1, 0.38)),
    ),
)
PPG = Kind(
    "ppg",
    lowest_rate_hz=25,
    rate_hz=50,
    highest_hz=8,
    baseline_s=1.5,
    gain_floor=0.1,
    hiding_s=0.08,
    least_confidence=0.3,
    stride=2,
    parts=(Part("rise", (-0.14, 0.22)), Part("foot", (-0.36, -0.06)), Part("fall", (0.14, 0.56))),
)
KINDS: dict[str, Kind] = {kind.name: kind for kind in (ECG, PPG)}
