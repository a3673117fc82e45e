"""What the report's words mean, for a reader who is no statistician."""

from collections.abc import Iterable

_TERMS = {
    "AUROC": "The chance that a row of the class gets a higher probability than a row of another. "
    "0.5 is chance and 1 is perfect.",
    "log loss": "The mean of -ln(the probability given to the true class). Lower is better.",
    "accuracy": "The share of rows whose label is right.",
    "balanced accuracy": "The mean of the classes' sensitivities, so a rare class counts as much.",
    "sensitivity": "Of the rows of the class, the share labelled so. Also called recall.",
    "specificity": "Of the other rows, the share not labelled as the class.",
    "precision": "Of the rows labelled as the class, the share that truly are. It depends on how "
    "common the class is in this data.",
    "NPV": "Negative predictive value: of the rows labelled otherwise, the share that truly are.",
    "F1": "The harmonic mean of sensitivity and precision.",
    "MCC": "Matthews' correlation between labels and truth. 0 is chance and 1 is perfect.",
    "FPR": "False positive rate: 1 - specificity.",
    "FNR": "False negative rate: 1 - sensitivity.",
    "FDR": "False discovery rate: 1 - precision.",
    "true class not ruled out": "The coverage of the conformal sets: the share of rows whose true "
    "class is the label, or among those that remain plausible.",
    "uncertain": "The answer has a label, but another class cannot be ruled out.",
    "unfamiliar": "The row is unlike the training data, so a gateway would give no answer.",
    "poor_signal": "Too much is missing or flat, so a gateway would give no answer.",
    "accuracy when ok": "The accuracy of the answers that are none of those three.",
    "mean absolute error": "The mean distance from the estimate to the truth.",
    "root mean square error": "Like the mean absolute error, but large errors count for more.",
    "bias": "The mean of the estimate less the truth. Above 0, the model reads too high.",
    "R\N{SUPERSCRIPT TWO}": "The share of the truth's variance that the model explains. 1 is "
    "perfect, and 0 or less is no better than a constant.",
    "truth within the interval": "The coverage of the conformal interval, which each estimate has.",
    "Bland-Altman": "A plot of each error against the size of the number, which shows whether "
    "errors grow or change sign with it.",
    "limits of agreement": "The bias, plus and minus 1.96 standard deviations of the errors.",
    "Jaccard": "Of the features that either of two folds selected, the share that both did.",
    "Spearman": "The correlation between two folds' rankings of the features.",
    "cross-validation": "The data is split into folds, and each is answered by a model that was "
    "trained on the others alone. No group is in two folds.",
    "95% interval": "In brackets: where the score may lie for other people like these, judged by "
    "how much it varies between the groups.",
    "p-value": "How often so large a difference would arise by chance, if there were none.",
    "Holm": "A correction that raises p-values to allow for making several comparisons.",
    "episode": "An unbroken stretch of the labels that calls for an alarm, however brief.",
    "false alarm": "An alarm that is on during no episode, nor within one window after one.",
    "median delay": "From the start of an episode to its alarm. An episode that began while an "
    "alarm was already on counts as found, but has no delay.",
    "time in false alarm": "The share of all time that an alarm was on outside any episode.",
    "hop": "The step from one window to the next, in samples or events.",
    "Calibration": "Whether rows that are given a probability are of the class that often.",
}


def terms_in(texts: Iterable[str]) -> dict[str, str]:
    text = " ".join(texts)
    return {term: meaning for term, meaning in _TERMS.items() if term in text}
