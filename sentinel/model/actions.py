"""Signed operator actions. One counts only if the operator key that was enrolled last has signed it."""

import msgspec

from sentinel.model.erasure import Erase, Hold
from sentinel.model.findings import Severity
from sentinel.model.memory import ReviewAction
from sentinel.model.skills import SkillAction


class Enrolment(msgspec.Struct, frozen=True, tag="enrolment"):
    key: str
    by: str
    expected: bool = False  # root enrolled it while installing, so it replaces a key without a warning


class SignedAction(msgspec.Struct, frozen=True, tag="action"):
    note: str  # a C2SP signed note, whose text is an action as one line of JSON


class AsSeen(msgspec.Struct, frozen=True):
    """A finding as the operator saw it. What happens after that is not acknowledged."""

    id: int
    raised: str
    severity: Severity
    count: int


class Ack(msgspec.Struct, frozen=True, tag="ack"):
    findings: tuple[AsSeen, ...]
    by: str
    note: str
    false_alarm: bool


Action = Ack | Erase | Hold | ReviewAction | SkillAction
OperatorRecord = Enrolment | SignedAction
decode_operator_record = msgspec.json.Decoder(OperatorRecord).decode
