"""The process tree: each agent, the shell of each call, and what ran beneath it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from sentinel.investigate.records import Happening, Moment
from sentinel.model.views import FindingView
from sentinel.system.spill import SpilledDict

_MOST_NODES, _MOST_IN_A_BRANCH, _DEEPEST = 500, 40, 12


@dataclass
class Node:
    moment: Moment
    actor: bool  # a finding names it
    children: list["Node"] = field(default_factory=list)


@dataclass
class Branch:
    top: Node
    verdict: str | None
    flagged: bool
    beneath: int
    more: int  # how many of the processes beneath there is no room for


@dataclass
class Root:
    agent: Moment | None
    branches: list[Branch] = field(default_factory=list)
    helpers: Counter[str] = field(default_factory=Counter)  # what the agent ran for ends of its own
    more: int = 0  # the number of branches left out


class _Outline(NamedTuple):
    """What is known of a branch before there is room for it."""

    root: str | None
    call_number: int | None
    flagged: bool
    size: int = 0


def build(moments: Iterable[Moment], findings: Sequence[FindingView], marked: frozenset[int]) -> list[Root]:
    """Builds the tree, in three passes over the moments. If room is short, branches that a finding names are kept."""
    actors = {each.actor.pid for each in findings if each.actor and each.severity != "info"}
    roots: dict[str | None, Root] = {}
    places: SpilledDict[str | None, tuple[str | None, str | None]] = SpilledDict()  # each one's root and branch
    outlines: SpilledDict[str | None, _Outline] = SpilledDict()
    for moment in _processes(moments):
        key, (top, branch) = moment.process, places.get(moment.parent, (None, None))
        top = key if moment.depth == 0 else top
        root = roots.setdefault(top, Root(moment if top == key else None))
        branch = (branch or key) if moment.depth and (not moment.own or moment.pid in actors) else None
        places[key] = top, branch
        if branch:
            is_named = moment.call_number in marked or bool(moment.reason)
            known = outlines.get(branch) or _Outline(top, moment.call_number, is_named)
            outlines[branch] = known._replace(flagged=known.flagged or moment.pid in actors, size=known.size + 1)
        elif moment.depth:
            root.helpers[moment.text.partition(" ")[0][:40]] += 1
    shown = _with_room(moments, outlines, roots)
    numbers, verdicts = {each.call_number for each in shown.values()}, {}
    members: defaultdict[str | None, list[Moment]] = defaultdict(list)
    for moment in moments:
        if moment.kind is Happening.CALL and moment.call_number in numbers:
            verdicts[moment.call_number] = str(moment.verdict)
        elif moment.process and (branch := places.get(moment.process, (None, None))[1]) in shown:
            members[branch].append(moment)
    for branch, found in members.items():
        known, (node, count) = shown[branch], _branch(found, actors)
        verdict = verdicts.get(known.call_number)
        roots[known.root].branches.append(Branch(node, verdict, known.flagged, len(found) - 1, len(found) - count))
        roots[known.root].more -= 1
    return [root for root in roots.values() if root.branches or root.more][:_MOST_NODES]


def _processes(moments: Iterable[Moment]) -> Iterator[Moment]:
    return (each for each in moments if each.kind is Happening.PROCESS and each.agent)


def _with_room(
    moments: Iterable[Moment], outlines: SpilledDict[str | None, _Outline], roots: dict[str | None, Root]
) -> dict[str | None, _Outline]:
    """Returns the branches that fit the page, flagged ones first. It also adds every branch to its root's `more`."""
    flagged: list[tuple[str | None, _Outline]] = []
    others: list[tuple[str | None, _Outline]] = []
    for moment in _processes(moments):
        if known := outlines.get(moment.process):
            roots[known.root].more += 1
            if len(group := flagged if known.flagged else others) < _MOST_NODES:
                group.append((moment.process, known))
    sizes = accumulate(min(known.size, _MOST_IN_A_BRANCH) for _, known in flagged + others)
    return dict(each for each, size in zip(flagged + others, sizes, strict=True) if size <= _MOST_NODES)


def _branch(found: Sequence[Moment], actors: set[int]) -> tuple[Node, int]:
    nodes: dict[str | None, Node] = {}
    for moment in found:
        above = nodes.get(moment.parent)
        shallow = (moment.depth or 0) - (found[0].depth or 0) <= _DEEPEST
        if not nodes or (above and shallow and (len(nodes) < _MOST_IN_A_BRANCH or moment.pid in actors)):
            nodes[moment.process] = Node(moment, moment.pid in actors)
            if above:
                above.children.append(nodes[moment.process])
    return nodes[found[0].process], len(nodes)
