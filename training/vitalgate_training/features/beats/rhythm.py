"""The intervals between detected beats, and the beats that come early or late."""

from dataclasses import dataclass
from functools import cached_property

from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.detection import earlier, later
from vitalgate_training.features.beats.quality import Quality
from vitalgate_training.features.beats.summaries import Weighted, correlation, soft_log, summarised
from vitalgate_training.features.intervals import interval_features
from vitalgate_training.features.moments import Features, Moments, Presence

# A change in an interval by less than this share is mostly the detector's own jitter.
_JITTER = 0.01


@dataclass(frozen=True)
class Rhythm:
    quality: Quality

    @cached_property
    def log_interval(self) -> Weighted:
        return Weighted(self.quality.beats.interval_s.op("Log"), self.quality.interval_weights)

    @cached_property
    def lateness(self) -> Weighted:
        """The log of each interval over the median one."""
        values, weights = self.log_interval
        return Weighted(values - self.log_interval.median(), weights)

    @cached_property
    def prematurity(self) -> Weighted:
        """The log of the shorter of an interval's two neighbours, over that interval."""
        values, weights = self.log_interval
        shorter = earlier(values).op("Min", later(values))
        return Weighted(shorter - values, earlier(weights) * weights * later(weights))

    @cached_property
    def is_early(self) -> Tensor:
        """For each slot, near 1 where its interval is over a tenth shorter than both neighbours."""
        return (self.prematurity.values * 30 - 3).op("Sigmoid") * self.prematurity.weights

    def families(self) -> dict[str, Features]:
        return {
            "rate": summarised({"log interval, s": self.log_interval}),
            **interval_features(self.quality.beats.most_slots, 1, self._moments()),
            "premature beats": self._premature(),
        }

    def _moments(self) -> Moments:
        """The intervals as a window of a chest strap's would be summed up."""
        beats, weights = self.quality.beats, self.quality.interval_weights
        mean = Weighted(beats.interval_s, weights).mean()
        centred = beats.interval_s - mean
        variance = Weighted(centred * centred, weights).mean() + 1e-8
        weights, centred = map(beats.in_all_slots, (weights, centred))
        return Moments(Presence(weights), mean, variance, centred)

    def _premature(self) -> Features:
        own, weights = self.lateness
        before, after = earlier(own), later(own)
        pairs, triples = weights * earlier(weights), self.prematurity.weights
        # Noise fakes an early beat far more often than it hides one.
        quiet = 1 - self.quality.beat_noise
        quiet = triples * quiet * quiet * earlier(quiet) * later(quiet)
        both = ((own.op("Exp") + after.op("Exp")) * 0.5).op("Log")
        changes = {
            "lateness": self.lateness,
            "step": Weighted(own - before, pairs),
            "size of step": Weighted((own - before).op("Abs"), pairs),
            "size of step over two": Weighted((after - before).op("Abs"), triples),
            "bend": Weighted((before + after - own * 2).op("Abs"), triples),
            "prematurity": self.prematurity,
            "prematurity in quiet": Weighted(self.prematurity.values, quiet),
            "pause after a beat in quiet": Weighted(after - own, quiet),
            "lateness of two intervals": Weighted(both, weights * later(weights)),
        }
        measures = {
            name: Weighted(soft_log(values, 3 * _JITTER), known)
            for name, (values, known) in changes.items()
        }
        # A ventricular beat leaves the sinus node's time alone, so its pause makes up for it.
        after_early = {"pair": both, "pause": after, "interval before": before, "interval": own}
        features = [
            ([f"lateness of an early beat's {name}"], Weighted(values, self.is_early).mean())
            for name, values in after_early.items()
        ]
        features.append((["share of early beats"], Presence(triples).mean(self.is_early)))
        past = self.lateness
        for lag in (1, 2, 3):
            past = Weighted(*map(earlier, past))
            features += correlation(f"intervals {lag} apart", self.lateness, past, _JITTER**2)
        return [*features, *summarised(measures)]
