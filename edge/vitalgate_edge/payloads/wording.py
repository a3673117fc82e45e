"""Put msgspec's complaints into the words of someone who sets up a sensor."""

import re

_KINDS = {
    "object": "an object",
    "array": "a list",
    "str": "text",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
}


def in_plain_words(complaint: str) -> str:
    """Like the complaint, the result names keys and types, but never quotes a value."""
    text, _, place = complaint.partition(" - at `$")
    subject = f"`{place.removeprefix('.')}" if place else "the message"
    if found := re.fullmatch("Object missing required field (.*)", text):
        return f"{subject} has no {found[1]}"
    if found := re.fullmatch("Expected `(.*)`, got `(.*)`", text):
        # Where a number is wanted, text is only put up with.
        kinds = found[1].replace("float | str", "float").split(" | ")
        wanted = " or ".join(_KINDS[kind] for kind in kinds if kind in _KINDS)
        return f"{subject} is {_KINDS.get(found[2], found[2])}, and should be {wanted or found[1]}"
    if text.startswith("JSON is malformed"):
        return "the message is not valid JSON"
    if text == "Input data was truncated":
        return "the message is empty or cut short"
    if text == "Number out of range":
        return f"{subject} is too large"
    return complaint
