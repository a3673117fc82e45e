"""How the ready-made models are made: `python -m vitalgate_training.ready_made RECORDINGS`."""

from vitalgate_training.ready_made import activity, af_ecg, af_ppg, af_rr, apnea_rr

RECIPES = {
    "activity": activity.RECIPE,
    "af-ecg": af_ecg.RECIPE,
    "af-ppg": af_ppg.RECIPE,
    "af-rr": af_rr.RECIPE,
    "apnea-rr": apnea_rr.RECIPE,
}
