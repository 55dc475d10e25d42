"""Tells an agent's own process from the things that its shell runs."""

from enum import Enum

from sentinel.agents.base import Agent
from sentinel.agents.fields import arguments_of, basename
from sentinel.agents.naming import named_process
from sentinel.agents.registry import agent_of_process
from sentinel.model.host import Actor, Process
from sentinel.model.text import shorten


class Standing(Enum):
    AGENT = "the agent itself, started from outside any agent"
    NESTED_AGENT = "the agent's program, run by an agent"
    AGENTS_SHELL = "another program, run by an agent"
    OTHER = "another program"
    UNKNOWN = "a process whose start the host did not see"


def standing(actor: Actor, agent: Agent) -> Standing:
    if not actor.process.argv:
        exe = actor.process.exe
        could_be = not exe or agent.is_process(exe, [exe]) or basename(exe).startswith(("node", "bun"))
        return Standing.UNKNOWN if could_be or not agent.sole_writer else Standing.OTHER
    if agent.may_be_process(actor.process.exe, actor.process.argv):
        return Standing.UNKNOWN
    itself = agent.is_process(actor.process.exe, actor.process.argv)
    above = list(actor.ancestors)
    # An agent may launch itself again with the same arguments, as Gemini does to get a larger heap.
    while itself and above and (_is_relaunch(actor.process, above[0]) or _is_part(actor.process, above[0], agent)):
        above.pop(0)
    beneath = any(agent_of_process(each.exe, each.argv) for each in above)
    if itself:
        return Standing.NESTED_AGENT if beneath else Standing.AGENT
    return Standing.AGENTS_SHELL if beneath else Standing.OTHER if agent.sole_writer else Standing.UNKNOWN


def described(actor: Actor) -> str:
    process, beneath = actor.process, any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
    if actor.call:
        itself = not beneath and agent_of_process(process.exe, process.argv or [process.exe])
        return f"{named_process(process)}, {'in' if itself else 'started by'} call {shorten(actor.call, 60)}"
    return named_process(process) + (", run by an agent" if beneath else "")


def _is_part(child: Process, parent: Process, agent: Agent) -> bool:
    return agent.is_helper(child.argv) and agent.is_process(parent.exe, parent.argv)


def _is_relaunch(child: Process, parent: Process) -> bool:
    return list(arguments_of(child.argv)) == list(arguments_of(parent.argv))
