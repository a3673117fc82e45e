"""Features of evenly sampled signals. All are continuous: rounding never makes one jump."""

import itertools
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.holes import bridged
from vitalgate_training.features.moments import TINY, Features, WindowMoments, ahead, log, steps
from vitalgate_training.features.sensors import sensor_axes
from vitalgate_training.features.spectra import Scale

# Slow swings of heart rate and breathing, locomotion (0.5-3), tremor and freezing (3-8), the EEG's
# alpha, beta and gamma, and then octaves for muscle and sound.
BAND_EDGES_HZ = (0.003, 0.01, 0.04, 0.15, 0.25, 0.5, 1, 2, 3, 5, 8, 13, 20, *2 ** np.arange(5, 15))
# The freeze index of Bächlin et al. 2010 is the power of the first band over that of the second.
FREEZE_HZ, LOCOMOTION_HZ = (3, 8), (0.5, 3)
# Long enough for several strides or heartbeats, and short enough to resolve each.
RHYTHM_FRAME_S = 10
# Wider bins would blur the bands of an EEG, so a fast signal also gets frames of a second.
_COARSEST_BIN_HZ = 1.5
_SHARE_FLOOR = 1e-4
# How nearly the period is the one best lag, and not a mean of the good ones.
_SHARPNESS = 50


def waveform_features(
    window: Window, inputs: Sequence[Input], signal: WindowMoments
) -> dict[str, Features]:
    """Each family of features. Only "power" depends on a sensor's gain."""
    z, channels = signal.standardised, len(inputs)
    whole = Scale.spanning(window, window.length_s)
    rhythmic = Scale.spanning(window, RHYTHM_FRAME_S) if whole.stride > 1 else whole
    scales = [whole, rhythmic, Scale.fastest(window)]
    if scales[-1].hz[0] > _COARSEST_BIN_HZ:
        scales.insert(2, Scale.spanning(window, 1))
    unbroken = bridged(signal)
    # The power that a hole took is made up in proportion. Without holes, this divides by 1.
    kept = (unbroken * unbroken).reduce("Mean") + 1e-12
    spectra = {scale: scale.power(unbroken, channels) / kept for scale in dict.fromkeys(scales)}
    bands, shares = _band_shares(window, spectra)
    log_shares = log(shares, _SHARE_FLOOR)
    period, irregularity, *autocorrelation = _rhythm(rhythmic, spectra[rhythmic], "")
    kurtosis, *shape = _shape(signal)
    families = {
        "power": [([f"log power {b}" for b in bands], log_shares + signal.variance.op("Log"))],
        "spectrum": [
            ([f"log share {band}" for band in bands], log_shares),
            *_spectral_shape(rhythmic, spectra[rhythmic]),
            *autocorrelation,
        ],
        # Kurtosis rises as a cycle is split less evenly, as a stride is into stance and swing.
        "rhythm": [period, irregularity, kurtosis],
        "shape": shape,
        "texture": _texture(signal),
    }
    if rhythmic != whole:
        families["slow rhythm"] = _rhythm(whole, spectra[whole], "slow ")
    if rhythmic.stride > 1:
        # Heartbeats in an ECG and bursts in an EMG are too brief for the slower view, but their
        # timing survives in the envelope of the signal's slope.
        change, pairs = steps(z, signal.present, 1)
        slope = change.op("Abs")
        envelope = ahead(slope / (pairs.mean(slope) + 1e-4) - pairs.mask, -1, beyond=-1)
        families["envelope"] = _rhythm(rhythmic, rhythmic.power(envelope, channels), "envelope ")
    if channels > 1:
        together = signal.present.mean(z * z.reduce("Mean", 1))
        families["shape"].append((["correlation with the mean channel"], together))
    if (same_sensor := sensor_axes(inputs)).sum() > channels:
        # Power summed over a sensor's axes is the same however the sensor is turned.
        summed = z.like(same_sensor) @ (shares * signal.variance)
        summed = summed / (summed.reduce("Sum") + TINY)
        names = [f"its sensor's log share {band}" for band in bands]
        families["sensor"] = [(names, log(summed, _SHARE_FLOOR))]
    return families


def _band_shares(window: Window, spectra: dict[Scale, Tensor]) -> tuple[list[str], Tensor]:
    """The share of the variance in each band, from the finest spectrum that reaches it."""
    lowest_hz, highest_hz = window.rate_hz / window.samples, window.rate_hz / 2
    inner = [edge for edge in BAND_EDGES_HZ if 1.5 * lowest_hz <= edge <= highest_hz / 1.2]
    bands = list(itertools.pairwise([0, *inner, highest_hz]))
    fastest = Scale.fastest(window)
    parts = []
    for scale, served in itertools.groupby(
        bands, lambda band: next((s for s in spectra if s.hz[-1] >= band[1]), fastest)
    ):
        parts.append(spectra[scale] @ np.transpose([scale.band(*band) for band in served]))
    return [f"{low:g}-{high:g} Hz" for low, high in bands], concat(parts, 2)


def _normalised(power: Tensor) -> Tensor:
    return power * (power.reduce("Sum") + _SHARE_FLOOR).op("Reciprocal")


def _spectral_shape(scale: Scale, power: Tensor) -> Features:
    share = _normalised(power)
    octaves = np.log2(scale.hz)
    has_freeze_index = scale.hz[0] <= LOCOMOTION_HZ[0] and scale.hz[-1] >= FREEZE_HZ[1]
    # A few columns cost a matrix product no more than one does.
    sums = share @ np.transpose(
        [octaves, octaves**2, scale.band(*FREEZE_HZ), scale.band(*LOCOMOTION_HZ)]
    )
    centroid = sums.slice(0, 1)
    features = [
        (["spectral centroid, log2 Hz"], centroid),
        (["spectral spread"], sums.slice(1, 2) - centroid * centroid),
        (["spectral concentration"], log((share * share).reduce("Sum"), 1e-3)),
    ]
    if has_freeze_index:
        features.append((["log freeze index"], log(sums.slice(2, 4), 1e-3) @ [[1], [-1]]))
    return features


def _rhythm(scale: Scale, power: Tensor, prefix: str) -> Features:
    """Cadence and regularity, from the autocorrelation up to half a frame."""
    lags = np.arange(1, scale.samples // 2 + 1)
    taper = np.fft.irfft(np.abs(np.fft.rfft(scale.taper)) ** 2, scale.samples)
    cosines = np.cos(2 * np.pi / scale.samples * np.outer(scale.bins, lags))
    # One minus the autocorrelation, less the fading that the taper alone causes.
    unlike: Array = 1 - cosines * taper[0] / np.maximum(taper[lags], 0.1 * taper[0])
    share = _normalised(power)
    mismatch = share @ unlike
    # As in the YIN pitch tracker, a lag must beat the mean of all shorter ones, so that a smooth
    # signal does not seem to repeat at once. A slight cost on length rules out two periods.
    scores = mismatch / (share @ (unlike.cumsum(1) / lags / -_SHARPNESS) - 0.01 / _SHARPNESS)
    cost = 0.1 * np.log(lags) + 2 * np.exp((1 - lags) / 3)
    logits = scores - cost * _SHARPNESS
    # Without a floor, most lags get a denormal weight, with which a processor is very slow.
    chosen = logits.op("Max", logits.reduce("Max") - 40).op("Softmax")
    relative = (chosen * scores).reduce("Sum") / -_SHARPNESS
    late = mismatch.slice(len(lags) // 2, len(lags))
    period = (chosen * np.log(lags / scale.rate_hz)).reduce("Sum")
    return [
        ([f"{prefix}log period, s"], period),
        ([f"{prefix}log irregularity"], log(relative.op("Relu"), 0.01)),
        (
            [f"{prefix}log irregularity over several periods"],
            log(late.reduce("Min").op("Relu"), 0.02),
        ),
        ([f"{prefix}depth of the autocorrelation's trough"], mismatch.reduce("Max")),
    ]


def _shape(signal: WindowMoments) -> Features:
    z, present = signal.standardised, signal.present
    squares = z * z
    time = np.linspace(-1, 1, signal.samples)
    trends = np.transpose([time, 1.5 * time**2 - 0.5])
    return [
        (["log kurtosis"], log(present.mean(squares * squares), 0.1)),
        (["skewness"], present.mean(squares * z).op("Asinh")),
        (["mean deviation over spread"], present.mean(z.op("Abs"))),
        (["log peak", "log dip"], log(concat([z.reduce("Max"), -z.reduce("Min")], 2), 0.1)),
        (["trend"], present.share((z * time).reduce("Sum"))),
        (
            ["trend of power", "power at the ends over the middle"],
            present.share(squares @ trends - present.measure(lambda each: each.mask @ trends)),
        ),
    ]


def _texture(signal: WindowMoments) -> Features:
    """The size, evenness and lopsidedness of the output of difference filters of three widths."""
    lags, size, power, cube = signal.step_moments
    rms = (power + 1e-8).op("Sqrt")
    measures = {
        "log size": log(size, 1e-4),
        "evenness": size / rms,
        "skewness": (cube / (rms * rms * rms)).op("Asinh"),
    }
    return [
        ([f"{name} of {lag}-sample steps" for lag in lags], values)
        for name, values in measures.items()
    ]
