"""Paths into a document: `a.b` goes down, `a[]` takes each of a list, `a[k=v]` those that match."""

import re
from typing import Any, NamedTuple, Self

from vitalgate_edge.errors import UserError

_STEP = re.compile(r"((?:[^.\[\]\\]|\\.)*)(\[(?:([^=\]]+)=([^\]]*))?\])?(?:\.|$)")


class Step(NamedTuple):
    key: str
    each: bool = False
    where: tuple[str, str] | None = None


class KeyPath(NamedTuple):
    text: str
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """A backslash makes the next character part of the key. "" is the document itself."""
        steps, at = [], 0
        while at < len(text):
            if not (found := _STEP.match(text, at)):
                raise UserError(f"{text!r} is not a path, such as a.b, a[].b or a[name=x].b")
            key, each, where_key, where_value = found.groups()
            where = (where_key, where_value) if where_key else None
            steps.append(Step(re.sub(r"\\(.)", r"\1", key), bool(each), where))
            at = found.end()
        return cls(text, tuple(steps))

    @classmethod
    def of_key(cls, key: str) -> Self:
        return cls(key, (Step(key),))

    def beside(self, other: "KeyPath") -> "KeyPath":
        """Take on the other's choice of records where both go through the same list."""
        steps = list(self.steps)
        for index, (own, theirs) in enumerate(zip(self.steps, other.steps, strict=False)):
            if own.key != theirs.key:
                break
            steps[index] = own._replace(where=own.where or theirs.where)
        return KeyPath(self.text, tuple(steps))

    def find(self, document: Any) -> list[Any]:
        """The values here, with lists spread out. Raises `LookupError` if the path is absent."""
        nodes = [document]
        try:
            for key, each, where in self.steps:
                if key:
                    nodes = [node[key] for node in nodes]
                if each:
                    nodes = [item for node in nodes for item in list.__iter__(node)]
                if where:
                    nodes = [node for node in nodes if str(dict.get(node, where[0])) == where[1]]
        except TypeError:
            raise LookupError from None
        if list not in map(type, nodes):
            return nodes
        return [item for node in nodes for item in (node if type(node) is list else [node])]
