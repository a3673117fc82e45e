"""How the ready-made models are made: `python -m vitalgate_training.ready_made RECORDINGS`."""

from vitalgate_training.ready_made import activity, af_ecg, af_ppg, af_rr, apnea_rr, ecg

RECIPES = {
    "activity": activity.RECIPE,
    "af-ecg": af_ecg.RECIPE,
    "af-rr": af_rr.RECIPE,
    "af-ppg": af_ppg.RECIPE,  # after af-rr, which labels some of its examples
    "apnea-rr": apnea_rr.RECIPE,
}
BUILDERS = {name: recipe.build for name, recipe in RECIPES.items()} | {"ecg": ecg.build}
