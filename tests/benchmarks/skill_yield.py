"""What skills a folder of real sessions yields: python -m tests.benchmarks.skill_yield STORE [--one-repository]

STORE has sealed them, by `sentinel scan --home HOME --store STORE`. Nothing is signed. Every instruction that the
sessions loaded is taken as pinned, so this is the most that a reviewer could be offered.
"""

import argparse
from collections import Counter
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from sentinel.api.skills import approved_skills, library_of
from sentinel.config.skills import SkillSettings
from sentinel.index import database
from sentinel.ledger.reader import Reader
from sentinel.memory.skills.pins import Pins, digest_of, pinned
from sentinel.model.skills import Repository

KINDS = {"s-v": "way to verify", "s-r": "remedy"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--one-repository", action="store_true", help="the sessions' folders are clones of one remote")
    options = parser.parse_args()
    with (
        closing(Reader.open(options.store)) as ledger,
        closing(database.readable(options.store, ledger, maintained=False)) as db,
        approved_skills(options.store, ledger, db, SkillSettings()) as standing,
    ):
        if options.one_repository:
            learned = standing.lessons.lesson
            standing.lessons.lesson = lambda key: replace(learned(key), repository=Repository("/"))
        pins = [pinned(each.name, each.text) for each in library_of(standing).sources()]
        standing.decisions.pins = Pins({digest_of(pin): pin for pin in pins})
        library = library_of(standing)
        skills, unlearned = library.skills(), library.unlearned()
    print(f"{len(pins)} sources were taken as pinned.")
    for title, counts in {
        "Sessions that taught no fix": Counter(each.reason for each in unlearned),
        "Skills": Counter(f"{KINDS.get(each.id[:3], 'fix')}, {each.state}" for each in skills),
    }.items():
        print(f"\n{title}", *(f"{count:5} {what}" for what, count in counts.most_common()), sep="\n")
    print("\nSessions, witnesses, state and summary of each command and each proven fix")
    for skill in sorted(skills, key=lambda each: -len(each.sessions)):
        if skill.proposal or skill.id[:3] in KINDS:
            witnesses = sum(each.role == "witness" for each in skill.sessions)
            print(f"{len(skill.sessions):5} {witnesses:3} {skill.state:12} {skill.summary}")


if __name__ == "__main__":
    main()
