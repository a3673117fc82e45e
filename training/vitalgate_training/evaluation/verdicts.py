"""What a reader must know before the figures."""

from collections.abc import Sequence

from vitalgate_edge.model.card import NO_SKILL
from vitalgate_training.evaluation.tables import SIGNIFICANT, Scores, form_for, with_interval

# With fewer, the range of the groups' own scores is less than a 95% interval.
_ENOUGH_GROUPS = 6


def verdict(methods: Sequence[Scores]) -> str:
    """Whether there is skill, and which method won."""
    if "mae" in (first := methods[0]):
        form = form_for(first["mae"])
        return (
            f"{_skill('This model', first)}. Its mean error is {with_interval(first, 'mae', form)}"
            f", against {first['baseline']['mae']:{form}} for the best constant."
        )
    if first["auroc"] is None:
        return "This data has only one class, so it cannot show whether the model has skill."
    best = max(methods, key=lambda scores: scores["auroc"])
    auroc = f"Its AUROC is {with_interval(best, 'auroc')}, where chance is 0.5."
    if len(methods) == 1:
        return f"{_skill('This model', best)}. {auroc}"
    name = f"The method with the highest AUROC, {best['method']},"
    return f"{_skill(name, best)}. {auroc} {_contest(best, methods)}"


def _skill(name: str, scores: Scores) -> str:
    return f"{name} has {'skill' if scores['has_skill'] else NO_SKILL}"


def _contest(best: Scores, methods: Sequence[Scores]) -> str:
    """Only pairs that include the first method are tested."""
    first, *later = methods
    pairs = [(each, each) for each in later] if best is first else [(first, best)]
    beaten, close = list[str](), list[str]()
    for rival, tested in pairs:
        is_clear = tested["difference"]["p_values"]["auroc"] < SIGNIFICANT
        (beaten if is_clear else close).append(rival["method"])
    said = [f"It beats {', '.join(beaten)} (p < {SIGNIFICANT})."] * bool(beaten)
    said += [f"Its lead over {', '.join(close)} could be chance."] * bool(close)
    if best is not first and len(later) > 1:
        said.append("To test it against the others, give it as the first --method.")
    return " ".join(said)


def cautions(methods: Sequence[Scores]) -> list[str]:
    """Why the scores may mislead, and the aims that were missed."""
    first, said = methods[0], []
    if first["on_training_data"]:
        said.append(
            "This model is scored on its own training data: some or all of these rows are ones "
            "that it learnt from. The scores flatter it, and say little of new people."
        )
    elif first["on_training_data"] is None:
        said.append(
            "The file cannot tell whether it learnt from this data. If it did, the scores flatter "
            f"it, and say little of new people. {_learnt_from(first)}"
        )
    for scores in methods:
        alarms = scores["alarms"] or {}
        if miss := limit_missed(alarms, alarms.get("max_false_alarms")):
            said.append(f"With {scores['method']}, {miss}.")
    if (n_groups := first["groups"]) < _ENOUGH_GROUPS:
        tests = ", and no difference between methods can be significant" * (len(methods) > 1)
        groups = f"{n_groups} group{'s' * (n_groups > 1)}"
        said.append(f"With only {groups} of rows, the intervals are too narrow{tests}.")
    return said


def limit_missed(alarms: Scores, limit: float | None) -> str:
    if limit is None or (rate := alarms["false_alarms_per_day"]) <= limit:
        return ""
    return f"--max-false-alarms {limit:g} was missed: unseen subjects had {rate:,.1f} a day"


def _learnt_from(scores: Scores) -> str:
    if not (sources := scores["learnt_from"]):
        return "Its card does not say what it learnt from."
    return "It learnt from " + " ".join(
        f"({number}) {source}." if len(sources) > 1 else f"{source}."
        for number, source in enumerate(sources, 1)
    )


def describe(scores: Scores) -> str:
    """How the scores were obtained, and how to read them."""
    rows, groups = scores["rows"], scores["groups"]
    grouping = f" in {groups:,} groups" if groups < rows else ""
    said = [f"{scores['validation'].capitalize()}: {rows:,} rows{grouping}, with 95% intervals."]
    if scores["learnt_from"] is not None and scores["on_training_data"] is not None:
        said.append(_learnt_from(scores))
    if "mae" in scores:
        unit = f", in {scores['unit']}" if scores["unit"] else ""
        said.append(f"It estimates {scores['target']}{unit}.")
        covered = "The truth should lie within an answer's interval"
    else:
        positive = scores["positive_class"]
        means = "are means over the classes, unless --detect names one"
        refers = means if positive is None else f"refer to the class {positive}"
        said.append(f"Measures such as sensitivity {refers}.")
        covered = "The true class should be among those not ruled out"
    if aim := scores["coverage_aim"]:
        said.append(f"{covered} in {100 * aim:g}% of rows: that is the coverage aimed at.")
    return " ".join(said)
