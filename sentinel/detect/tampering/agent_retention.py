"""Decides whether a loss may pass as an agent's expiry of old records.

An expiry rests on the agent's settings and on the clock, and whoever wants a transcript gone can change both. So a
shorter period, or a clock that jumped ahead, counts only once a person has acknowledged the finding that says so.
"""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile

import msgspec

from sentinel.agents.base import Agent, Loss, merged_settings
from sentinel.agents.fields import option_values
from sentinel.agents.registry import agent_named
from sentinel.config.paths import ExcludedFolders
from sentinel.detect import file_calls
from sentinel.index import runs
from sentinel.index.round import Round
from sentinel.index.runs import ClockStep
from sentinel.index.workplaces import Act
from sentinel.model import clock
from sentinel.model.agent_settings import SettingsFile, SettingsSeen, Values
from sentinel.model.clock import DAY, HOUR, duration, readable
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Started
from sentinel.model.text import path_of, shorten

_SETTLED = 30 * DAY  # after which a change that no agent made counts without an acknowledgement
_MAX_FILES = 200
_MAX_PATH = 1024

_Place = tuple[str, str, str]  # of a file of settings: its agent, its folder and its name


@dataclass(frozen=True)
class Doubt:
    """Why a loss that looks like housekeeping is not taken for it."""

    text: str
    cause: str = ""  # losses that share one are one finding, however far apart they are


@dataclass(frozen=True)
class _Period:
    """A stretch of time in which one agent's settings stayed the same."""

    seen: int
    files: tuple[SettingsFile, ...]


def watch(round: Round) -> None:
    round.shared(Expiry).watch()


class Expiry:
    """Judges, for one round, whether losses are an agent's own expiry of old records."""

    def __init__(self, round: Round) -> None:
        self._round, self._record = round, round.record
        self._history: list[SettingsSeen] | None = None
        self._named: dict[str, list[_Place]] = {}
        self._setters: dict[str, list[Act]] = {}

    def watch(self) -> None:
        """Seals the agents' settings if they changed. Projects' settings are read at a start and before a ruling."""
        round = self._round
        if self._history is None and round.horizon.complete:
            self._look(everywhere=round.since <= self._record.last_start_entry())

    def explain(self, agent: Agent, base: str, loss: Loss) -> str | Doubt | None:
        """Returns the housekeeping that explains the loss, or a doubt. `loss` is timed by the machine's clock."""
        steps = self._steps_since(loss.time - loss.age) if loss.how == "deleted" else []
        jump = sum(step.size for step in steps) + (loss.time - min(loss.time, clock.now()))
        steady = msgspec.structs.replace(loss, age=loss.age - jump, time=loss.time - jump)
        found = self._by_settings(agent, base, steady, loss.time)
        forward = next((step for step in steps if step.size > 0), None)
        if not found and forward and self._by_settings(agent, base, loss, loss.time):
            text = (
                f"It looks like {agent.title}'s retention sweep only because the clock was set forward by"
                f" {duration(forward.size)} after {readable(forward.before)}. If the clock is right now,"
                " acknowledge this finding, and ages will go by it."
            )
            return Doubt(text, _clock_cause(forward))
        return found

    def _by_settings(self, agent: Agent, base: str, loss: Loss, noticed: int) -> str | Doubt | None:
        if not agent.retention or not (loss.how == "deleted" or agent.retention.trims):
            return agent.explain(loss)

        def under(period: _Period) -> str | None:
            views = _views(agent, base, period.files)
            return next(filter(None, (agent.explain(msgspec.structs.replace(loss, settings=v)) for v in views)), None)

        periods, doubt = self._periods(agent), None
        for number in reversed(range(len(periods))):
            if explanation := under(periods[number]):
                stricter = next((each for each in self._binding(agent, periods[: number + 1]) if not under(each)), None)
                if not stricter:
                    return explanation
                doubt = doubt or self._doubt(agent, explanation, stricter, periods[number])
            if periods[number].seen < noticed:
                break  # the periods before it were known to be over before the loss was seen
        return doubt or self._by_options(agent, loss)

    def _by_options(self, agent: Agent, loss: Loss) -> str | Doubt | None:
        """Explains a loss by the agent's command-line options. A shell can pass any, so they need acknowledging."""
        assert agent.retention
        for given in (each for argv in loss.commands for each in option_values(argv, agent.retention.flags)):
            content = self._round.setting("/", given[1:]) if given.startswith("/") else given.encode(errors="replace")
            values = agent.retention.values("" if b"{" in (content or b"") else ".toml", content or b"")
            if values and (explanation := agent.explain(msgspec.structs.replace(loss, settings=values))):
                cause = f"options of {agent.name}: {sorted(values.items())}"
                text = f"It looks like {explanation}, but that was set on its command line. If that was your wish,"
                doubt = Doubt(f"{text} acknowledge this finding, and the option will count.", cause)
                return explanation if self._is_accepted(cause) else doubt
        return None

    def _binding(self, agent: Agent, periods: Sequence[_Period]) -> Iterator[_Period]:
        """Yields the earlier settings that still apply because a later change is not trusted yet, newest first."""
        # Before the first look the defaults held, if it was an agent that changed them.
        for number in reversed(range(len(periods))):
            period, earlier = periods[number], periods[number - 1] if number else _Period(0, ())
            if self._is_accepted(_settings_cause(agent, period)):
                return
            steps = self._steps_since(period.seen)
            age = clock.now() - period.seen - sum(step.size for step in steps)
            if (number and age < _SETTLED) or (period.files != earlier.files and self._setter(agent, earlier, period)):
                yield earlier

    def _doubt(self, agent: Agent, explanation: str, old: _Period, new: _Period) -> Doubt:
        changed = [each for each in new.files if each not in old.files] or [
            each for each in old.files if each not in new.files
        ]
        setter = self._setter(agent, old, new)
        text = (
            f"It looks like {explanation}, but that setting was shortened in"
            f" {shorten(posixpath.join(changed[0].base, changed[0].name), 200)}"
            f"{f' by {file_calls.named(setter)}' if setter else ''}. If that was your wish, acknowledge this finding,"
            " and the setting will count."
        )
        return Doubt(text, _settings_cause(agent, new))

    def _setter(self, agent: Agent, old: _Period, new: _Period) -> Act | None:
        """The last call between the two looks that wrote one of these settings."""
        assert agent.retention
        if agent.name not in self._setters:
            self._setters[agent.name] = self._round.shared(file_calls.FileCalls).setting(agent.retention)
        during = (act for act in reversed(self._setters[agent.name]) if old.seen <= act.end and act.start <= new.seen)
        return next(during, None)

    def _periods(self, agent: Agent) -> list[_Period]:
        history = self._history or self._look(everywhere=True)
        if agent.name not in self._named and (named := self._named_by_processes(agent)):
            history = self._look(everywhere=False, further=named)
        own = (_Period(seen.time, tuple(each for each in seen.files if each.agent == agent.name)) for seen in history)
        return [next(same) for _, same in groupby(own, key=lambda period: period.files)]

    def _named_by_processes(self, agent: Agent) -> list[_Place]:
        """The files that the running agent's own environment names. Once sealed, they are read at every look."""
        started, places = self._record.started, self._named.setdefault(agent.name, [])
        if started and agent.retention and any(agent.retention.variables):
            for environ in _environments(agent, started):
                named = agent.retention.under(environ)
                places += ((agent.name, "/", path) for path in (*named.defaults, *named.managed))
        return places

    def _look(self, *, everywhere: bool, further: Sequence[_Place] = ()) -> list[SettingsSeen]:
        history = self._history = self._history or self._record.settings_seen(everything=everywhere)
        known = {(each.agent, each.base, each.name): each.values for seen in history[-1:] for each in seen.files}
        files = []
        for place in dict.fromkeys([*self._places(everywhere=everywhere or not history), *known, *further]):
            name, base, leaf = place
            retention, content = agent_named(name).retention, self._round.setting(base, leaf)
            if retention and content is not None and len(base) <= _MAX_PATH:
                values = retention.values(leaf, content)
                if values := known.get(place) if values is None else values:
                    files.append(SettingsFile(*place, values))
        kept = tuple(sorted(files[:_MAX_FILES], key=lambda each: (each.agent, each.base, each.name)))
        if not history or history[-1].files != kept:
            history.append(SettingsSeen(self._round.horizon.time, kept))
            self._round.drafts.append(draft(Kind.SETTINGS, history[-1]))
        return history

    def _places(self, *, everywhere: bool) -> Iterator[_Place]:
        record = self._record
        bases = record.started.bases if record.started else ()
        for base in bases:
            if retention := agent_named(base.agent).retention:
                retention, folders = retention.under(os.environ), agent_named(base.agent).settings_folders(base.path)
                yield from ((base.agent, folder, retention.user) for folder in folders)
                yield from ((base.agent, "/", path) for path in (*retention.defaults, *retention.managed))
        excluded = ExcludedFolders(tuple(map(path_of, record.started.excluded)) if record.started else ())
        for name, folder in record.workplaces.folders() if everywhere else ():
            if excluded.holds(path_of(folder)):
                continue
            if (retention := agent_named(name).retention) and (project := record.versions.local(folder)) is not None:
                yield from ((name, project, leaf) for leaf in retention.project)

    def _steps_since(self, time: int) -> list[ClockStep]:
        """Returns the clock jumps since that time, back to the last one that a person acknowledged."""
        steps = runs.clock_steps_since(self._steps, time, clock.now())
        return list(takewhile(lambda step: not self._is_accepted(_clock_cause(step)), steps))

    def _is_accepted(self, cause: str) -> bool:
        return any(f"|{cause}|" in key for key in self._acknowledged)

    @cached_property
    def _steps(self) -> list[ClockStep]:
        return self._record.clock_steps(clock.now(), clock.booted())

    @cached_property
    def _acknowledged(self) -> list[str]:
        return self._record.acknowledged_keys()


def _views(agent: Agent, base: str, files: Sequence[SettingsFile]) -> list[Values]:
    """Returns the merged settings for each project, since an agent started in any one sweeps the files of all."""
    assert agent.retention
    retention = agent.retention.under(os.environ)
    values = {(each.base, each.name): each.values for each in files}
    below = [
        *(("/", path) for path in retention.defaults),
        *((each, retention.user) for each in agent.settings_folders(base)),
    ]
    above = [("/", path) for path in retention.managed]
    projects = dict.fromkeys(each.base for each in files if each.name in retention.project)
    between = [[], *([(project, name) for name in retention.project] for project in projects)]
    orders = [(*below, *own, *above) for own in between]
    # Only an agent's environment named these, as its defaults or as what outranks all else.
    named = [place for place in values if place[0] == "/" and place not in (*below, *above)]
    orders += [each for place in named for order in orders for each in ((*order, place), (place, *order))]
    return [merged_settings(values.get(place, {}) for place in order) for order in orders]


def _environments(agent: Agent, started: Started) -> Iterator[dict[str, str]]:
    """Yields the environments of that agent's processes in the watched home. A copy that root owns has none."""
    from sentinel.host.processes import Processes  # only a ruling on a sweep needs it

    home = path_of(started.home)
    if started.owner or home == os.path.realpath(os.path.expanduser("~root")):
        running = Processes(started.owner, agent.is_process).new_agents(lambda: None)
        yield from (environ for _, environ in running if os.path.realpath(environ.get("HOME", "/")) == home)


def _settings_cause(agent: Agent, period: _Period) -> str:
    return f"settings of {agent.name} at {period.seen}"


def _clock_cause(step: ClockStep) -> str:
    return f"clock at {step.booted // HOUR}"
