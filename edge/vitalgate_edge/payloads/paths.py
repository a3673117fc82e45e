"""Paths into a document: `a.b` goes down, `a[]` takes each of a list, `a[k=v]` those that match."""

import re
from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple, Self

from msgspec import UNSET, Struct, UnsetType

from vitalgate_edge.errors import Refusal, UserError

_STEP = re.compile(r"((?:[^.\[\]\\]|\\.)*)(\[(?:([^=\]]+)=([^\]]*))?\])?(?:\.|$)")


class Step(NamedTuple):
    key: str
    each: bool = False
    where: tuple[str, str] | None = None


Document = dict[str, Any]
"""What the first moves of paths have led to in one message, since channels often share those."""
_ROOT = ""


def document_of(root: Any) -> Document:
    return {_ROOT: [root]}


class _Move(NamedTuple):
    """A part of a step. It raises `LookupError`, `TypeError` or `AttributeError` at a dead end."""

    key: str
    """The same for moves that lead to the same place."""
    make: Callable[[Any], Any]
    before: "_Move | None"


class KeyPath:
    def __init__(self, text: str, steps: tuple[Step, ...]) -> None:
        self.text, self.steps = text, steps
        self.is_text = False
        """It leads to ids or categories, and not to quantities."""
        lists = [count for count, step in enumerate(steps[:-1], 1) if step.each]
        self.records = steps[: max(lists, default=0)]
        """The steps to the records of which it reads a field, if it does."""
        move = _Move(_ROOT, list, None)
        for step in steps:
            for name, make in _moves(step):
                move = _Move(f"{move.key}/{name}", make, move)
        self._before = move.before or move
        self._before_key, self._last = self._before.key, move.make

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

    def reach(self, document: Document) -> list[Any]:
        """The values here, which must not be changed. Raises `LookupError` if it is absent.

        Where only later records lack it, that may be left for `spread` to find.
        """
        try:
            nodes = document.get(self._before_key)
            found: list[Any] = self._last(_made(self._before, document) if nodes is None else nodes)
        except (TypeError, AttributeError):
            raise LookupError from None
        if found and found[0] is UNSET:
            raise LookupError
        return found

    def find_any(self, document: Document) -> list[Any]:
        """The values here, if any, with lists spread out."""
        try:
            return spread(self.reach(document))
        except LookupError:
            return []

    def is_set(self, document: Document) -> bool:
        try:
            return self.reach(document) != [None]
        except LookupError:
            return False

    def absence(self) -> Refusal:
        return Refusal(f"`{self.text}` is absent")


def field_name(key: str) -> str:
    """What a key is called in the records of an outline."""
    return f"k{key.encode().hex()}"


def _moves(step: Step) -> list[tuple[str, Callable[[Any], Any]]]:
    key, moves = step.key, list[tuple[str, Callable[[Any], Any]]]()
    if key:
        moves.append((repr(key), _taker(key)))
    if step.each:
        moves.append(("each", _joined))
    if step.where:
        field, wanted = step.where
        moves.append((f"by {field!r}", _grouper(field)))
        moves.append((f"is {wanted!r}", lambda groups: groups[wanted]))
    return moves


def _made(move: _Move, document: Document) -> Any:
    key, make, before = move
    assert before
    nodes = document.get(before.key)
    found = document[key] = make(_made(before, document) if nodes is None else nodes)
    return found


def _taker(key: str) -> Callable[[list[Any]], list[Any]]:
    get = attrgetter(field_name(key))

    def take(nodes: list[Any]) -> list[Any]:
        if nodes and isinstance(nodes[0], Struct):
            return list(map(get, nodes))
        return [node[key] for node in nodes]

    return take


def _grouper(key: str) -> Callable[[list[Any]], dict[str, list[Any]]]:
    get = attrgetter(field_name(key))

    def group(nodes: list[Any]) -> dict[str, list[Any]]:
        groups, are_structs = defaultdict(list), nodes and isinstance(nodes[0], Struct)
        for node in nodes:
            groups[f"{get(node) if are_structs else node.get(key)}"].append(node)
        return groups

    return group


def spread(nodes: list[Any]) -> list[Any]:
    """Lists give way to their items. Raises `LookupError` if a record lacked the value."""
    if UnsetType in (kinds := set(map(type, nodes))):
        raise LookupError
    if list not in kinds:
        return nodes
    return _joined([node if type(node) is list else [node] for node in nodes])


def _joined(lists: list[Any]) -> list[Any]:
    """Raises `TypeError` if one is no list."""
    if len(lists) == 1 and type(lists[0]) is list:
        return lists[0]
    return [item for each in lists for item in list.__iter__(each)]
