"""The process tree: each agent, the shell of each call, and what ran beneath it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sentinel.investigate.records import Happening, Moment
from sentinel.model.views import FindingView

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
    more: int  # of those, that there is no room for


@dataclass
class Root:
    agent: Moment | None
    branches: list[Branch] = field(default_factory=list)
    helpers: Counter[str] = field(default_factory=Counter)  # what the agent ran for ends of its own
    more: int = 0  # branches


def build(moments: Sequence[Moment], findings: Sequence[FindingView], marked: frozenset[int]) -> list[Root]:
    """Where there is no room for all, the branches that a finding names go first."""
    processes = {each.process: each for each in moments if each.kind is Happening.PROCESS and each.agent}
    verdicts = {each.call_number: str(each.verdict) for each in moments if each.kind is Happening.CALL}
    actors = {each.actor.pid for each in findings if each.actor and each.severity != "info"}
    roots: dict[str | None, Root] = {}
    root_of: dict[str | None, str | None] = {}
    top_of: dict[str | None, str | None] = {}
    members: defaultdict[str | None, list[Moment]] = defaultdict(list)
    for key, moment in processes.items():
        root_of[key] = key if moment.depth == 0 else root_of.get(moment.parent)
        root = roots.setdefault(root_of[key], Root(processes.get(root_of[key])))
        if moment.depth and (not moment.own or moment.pid in actors):
            top_of[key] = top_of.get(moment.parent, key)
            members[top_of[key]].append(moment)
        elif moment.depth:
            root.helpers[moment.text.partition(" ")[0][:40]] += 1

    def is_flagged(found: Sequence[Moment]) -> bool:
        return found[0].call_number in marked or bool(found[0].reason) or any(each.pid in actors for each in found)

    room, shown = _MOST_NODES, set()
    for key, found in sorted(members.items(), key=lambda item: not is_flagged(item[1])):
        if (room := room - min(len(found), _MOST_IN_A_BRANCH)) >= 0:
            shown.add(key)
    for key, found in members.items():
        root = roots[root_of[key]]
        if key in shown:
            top, count = _branch(found, actors)
            root.branches.append(
                Branch(top, verdicts.get(found[0].call_number), is_flagged(found), len(found) - 1, len(found) - count)
            )
        else:
            root.more += 1
    return [root for root in roots.values() if root.branches or root.more][:_MOST_NODES]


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
