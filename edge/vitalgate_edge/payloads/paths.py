"""Paths into a document: `a.b` goes down, `a[]` takes each of a list, `a[k=v]` those that match."""

import re
from operator import itemgetter
from typing import Any, NamedTuple, Self

from msgspec import Struct

from vitalgate_edge.errors import Refusal, UserError

_STEP = re.compile(r"((?:[^.\[\]\\]|\\.)*)(\[(?:([^=\]]+)=([^\]]*))?\])?(?:\.|$)")
_LIST = frozenset({list})


class Step(NamedTuple):
    key: str
    each: bool = False
    where: tuple[str, str] | None = None


class Document(Struct, gc=False):
    root: Any
    reached: dict[str, list[Any]]
    """What the first steps of paths have led to, since channels often share those."""


class KeyPath:
    def __init__(self, text: str, steps: tuple[Step, ...]) -> None:
        self.text, self.steps = text, steps
        self.key = repr(steps)
        """The same for paths that lead to the same place."""
        lists = [count for count, step in enumerate(steps[:-1], 1) if step.each]
        self.records = steps[: max(lists, default=0)]
        """The steps to the records of which it reads a field, if it does."""
        self._route = [
            (repr(steps[:count]), itemgetter(step.key) if step.key else None, step.each, step.where)
            for count, step in enumerate(steps, 1)
        ]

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

    def find(self, document: Document) -> list[Any]:
        """The values here, with lists spread out. Raises `LookupError` if the path is absent."""
        return spread(self.reach(document))

    def reach(self, document: Document) -> list[Any]:
        """As `find`, but lists stay whole. The result is shared, and must not be changed."""
        nodes, reached = [document.root], document.reached
        try:
            for so_far, get, each, where in self._route:
                if so_far in reached:
                    nodes = reached[so_far]
                    continue
                if get:
                    nodes = list(map(get, nodes))
                if each:
                    nodes = _joined(nodes)
                if where:
                    key, wanted = where
                    nodes = [node for node in nodes if str(node.get(key)) == wanted]
                reached[so_far] = nodes
        except (TypeError, AttributeError):
            raise LookupError from None
        return nodes

    def find_any(self, document: Document) -> list[Any]:
        try:
            return self.find(document)
        except LookupError:
            return []

    def require(self, document: Document) -> list[Any]:
        try:
            return self.find(document)
        except LookupError:
            raise Refusal(f"`{self.text}` is absent") from None


def spread(nodes: list[Any]) -> list[Any]:
    if _LIST.isdisjoint(map(type, nodes)):
        return nodes
    return _joined([node if type(node) is list else [node] for node in nodes])


def _joined(lists: list[Any]) -> list[Any]:
    """Raises `TypeError` if one is no list."""
    if len(lists) == 1 and type(lists[0]) is list:
        return lists[0]
    return [item for each in lists for item in list.__iter__(each)]
