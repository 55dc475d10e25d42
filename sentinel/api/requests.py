"""What can be asked of a store. With a daemon it goes to the socket; with none, the same code runs in the client."""

from typing import Any, ClassVar, Literal

import msgspec

from sentinel.api import page_records
from sentinel.config import RetentionSettings
from sentinel.investigate.records import (
    Caveat,
    Compared,
    Content,
    Footstep,
    Match,
    Moment,
    Rebuilt,
    RecordChange,
    ReportPart,
    Said,
    Spot,
    Story,
    TableRows,
    Turn,
)
from sentinel.memory.records import (
    Delivery,
    Item,
    Offer,
    Places,
    Receipt,
    RoleView,
    SkillView,
    SourceView,
    Submission,
    VersionView,
)
from sentinel.model.actions import OperatorRecord, SignedAction
from sentinel.model.bundle import Contents, Proved
from sentinel.model.erasure import HoldView, RetentionView
from sentinel.model.replica import Kept, Order, Point, Shipment
from sentinel.model.rules import Hit, RuleFile, RuleSet
from sentinel.model.views import (
    AlertView,
    CallView,
    FindingView,
    Identity,
    IncidentView,
    Piece,
    Remark,
    SecretView,
    Selection,
    SessionView,
    StatusView,
    VerifiedView,
)


class Live(msgspec.Struct, frozen=True, kw_only=True):
    """What only the running process knows."""

    pid: int
    service: bool = False  # True for the service, False for `sentinel run` in a terminal
    sources: tuple[str, ...]  # of the host evidence that it is following
    sensor_down: bool = False
    lag_bytes: int
    unjudged_entries: int
    sealing_seconds: float = 0  # for which the oldest change has waited to be sealed
    judging_seconds: float = 0
    silent: float = 0  # seconds since its main loop last came round
    failures: tuple[Remark, ...] = ()  # faults that keep the daemon from sealing or judging
    notes: tuple[Remark, ...] = ()
    tampered: str | None = None
    replica: str | None = None


class Scanned(msgspec.Struct, frozen=True):
    notes: tuple[str, ...] = ()


class Request(msgspec.Struct, frozen=True, tag=str.lower):
    reply: ClassVar[Any]


class Probe(Request, frozen=True):
    reply = Live


class Scan(Request, frozen=True):
    """Answered once everything that had happened before it is sealed and judged."""

    reply = Scanned
    home: bytes | None = None
    host_logs: tuple[bytes, ...] = ()
    uid: int | None = None


class Act(Request, frozen=True):
    reply = None
    record: OperatorRecord


class Submit(Request, frozen=True):
    """Submits a proposal, a vault to watch or a delivery. The watched user may send this request too."""

    reply = Receipt
    record: Submission | Delivery


class OnSkills(Request, frozen=True, kw_only=True):
    settings: bytes = b"{}"  # the table `[skills]`, as JSON. A daemon puts its own in the place of a client's


class Skills(OnSkills, frozen=True):
    reply = SkillView


class Unlearned(OnSkills, frozen=True):
    reply = RoleView


class Sources(OnSkills, frozen=True):
    reply = SourceView


class Offers(OnSkills, frozen=True):
    reply = Offer
    folder: str
    text: str | None
    session: str | None


class Queue(OnSkills, frozen=True):
    reply = Item
    everything: bool = False
    ids: tuple[str, ...] = ()


class Approved(Request, frozen=True):
    reply = Item
    folder: str


class EntryOffers(Request, frozen=True):
    reply = Offer
    folder: str
    prompt: str
    session: str


class MemoryLog(Request, frozen=True):
    reply = VersionView
    path: str | None = None
    session: str | None = None
    version: int | None = None
    limit: int | None = None
    diffs: bool = False
    settings: bool = False  # the agents' settings, in the place of memory files


class MemoryBytes(Request, frozen=True):
    reply = bytes
    version: int


class Vaults(Request, frozen=True):
    reply = Places
    instructions: bool = False


class Erasing(Request, frozen=True):
    """An operator's order to erase. Answered with the erasure's entry."""

    reply = int
    action: SignedAction | None = None  # None: only go on with the scrub
    again: dict[int, SignedAction] = {}  # earlier actions without the secret, by their entries
    retry: bool = False  # retry a rebuild of the ledger that failed


class Holds(Request, frozen=True):
    reply = HoldView


class Expiring(Request, frozen=True):
    reply = RetentionView
    settings: RetentionSettings


class Status(Request, frozen=True):
    reply = StatusView


class Alerts(Request, frozen=True):
    """The incidents that people are to be told of."""

    reply = AlertView


class IncidentStory(Request, frozen=True):
    reply = Story
    incident: int


class Restore(Request, frozen=True):
    reply = Piece
    session: str | None = None


class Identify(Request, frozen=True):
    reply = Identity


class Verify(Request, frozen=True):
    reply = VerifiedView
    deep: bool = False
    key: str | None = None
    checkpoint: str | None = None
    kept: tuple[Kept, ...] = ()  # from the replica


class Ship(Request, frozen=True):
    reply = Shipment
    order: Order


class Unheld(Request, frozen=True):
    """Asks which of these points are not in the store's history."""

    reply = Point
    points: tuple[Point, ...]


class Rules(Request, frozen=True):
    reply = RuleSet


class Hunt(Request, frozen=True):
    reply = Hit
    wanted: str
    given: tuple[RuleFile, ...] = ()
    rules: RuleSet | None = None  # None: the sealed ones, which may be too large for a request
    selection: Selection = Selection()


class Inquiry(Request, frozen=True, kw_only=True):
    """An investigator's request, which a selection narrows."""

    selection: Selection = Selection()


class Findings(Inquiry, frozen=True):
    reply = FindingView
    everything: bool = False


class Incidents(Inquiry, frozen=True):
    reply = IncidentView
    everything: bool = False
    prompts: bool = False  # include the prompts, which are read from the transcripts


class Sessions(Inquiry, frozen=True):
    reply = SessionView


class Calls(Inquiry, frozen=True):
    reply = CallView


class Show(Inquiry, frozen=True):
    reply = Turn
    everything: bool = False


class Diff(Inquiry, frozen=True):
    reply = Compared | RecordChange


class Search(Inquiry, frozen=True):
    reply = Match
    text: str
    limit: int | None = None
    exhaustive: bool = False
    regex: bool = False
    wide: bool = False  # with enough text around each match to tell whether it lies in a secret
    hurried: bool = False  # raise `OutOfTime` after the matches that a moment's work finds


class FootprintRows(Inquiry, frozen=True):
    reply = Footstep | Caveat
    target: str | None = None
    sensitive: bool = False
    folded: bool = False


class Secrets(Inquiry, frozen=True):
    reply = SecretView
    wanted: str | None = None  # the id of a secret whose value is to be given


class TimelineRows(Inquiry, frozen=True):
    reply = Moment


class RestorePlan(Inquiry, frozen=True):
    reply = Rebuilt | Content
    missing: bool = False
    content: bool = True


class ReportContents(Inquiry, frozen=True):
    reply = ReportPart


class SqliteRows(Inquiry, frozen=True):
    reply = TableRows


class BundleEntries(Inquiry, frozen=True):
    reply = Contents | Proved


class Follow(Request, frozen=True):
    """Asks for a `Pulse` at each change. The answer never ends."""

    reply = page_records.Pulse
    since: int | None = None  # an entry. None: from now on
    selection: Selection | None = None  # None: say only that something has changed


class HomePage(Request, frozen=True):
    reply = page_records.HomeShown


class SessionsPage(Request, frozen=True):
    reply = page_records.SessionsShown
    page: int = 1
    project: str = ""
    agent: str = ""
    trust: str = ""
    text: str = ""  # in the title, the id or the project


class SessionPage(Request, frozen=True):
    reply = page_records.SessionShown
    session: str
    part: Literal["conversation", "footprint", "processes"]
    spot: Spot


class IncidentsPage(Request, frozen=True):
    reply = page_records.IncidentsShown
    page: int = 1


class IncidentPage(Request, frozen=True):
    reply = page_records.IncidentShown
    incident: int


class SearchPage(Request, frozen=True):
    reply = page_records.MatchesShown
    text: str
    page: int = 1
    regex: bool = False
    selection: Selection = Selection()
    hurried: bool = False


class MemoryPage(OnSkills, frozen=True):
    reply = page_records.MemoryShown
    path: str | None = None
    page: int = 1


class Prepare(Request, frozen=True):
    """Has the process that answers pages cut the latest long transcripts into blocks. It has no reply."""

    reply = None


class Unread(Request, frozen=True):
    """Asks for the secrets that the store has kept, and for the text that was not searched for secrets yet."""

    reply = Said
    sessions: tuple[str, ...] | None  # whose text is wanted. None: that of every file
    reached: dict[str, int] = {}  # as the earlier answers gave it
    most: int | None = None  # If more bytes than this are unread, the answer says only how many.
    interim: bool = False  # it does not wait for an index that is being rebuilt


class KeepSecrets(Request, frozen=True):
    """Has the store index its words, and keep the secrets of some more text. The reply says whether to ask again."""

    reply = bool


_Pages = HomePage | SessionsPage | SessionPage | IncidentsPage | IncidentPage | SearchPage | MemoryPage
PageQuery = _Pages | Prepare | Unread
Inquiries = (
    Findings
    | Sessions
    | Calls
    | Show
    | Diff
    | Search
    | FootprintRows
    | TimelineRows
    | RestorePlan
    | ReportContents
    | SqliteRows
    | BundleEntries
)
MemoryQuery = Queue | Approved | EntryOffers | MemoryLog | MemoryBytes | Vaults
StoreQuery = Status | Alerts | Restore | Identify | Verify | Ship | Unheld | Rules | Hunt
SkillQuery = Skills | Unlearned | Sources | Offers
Query = (
    Follow
    | PageQuery
    | StoreQuery
    | Secrets
    | KeepSecrets
    | MemoryQuery
    | SkillQuery
    | Inquiries
    | Incidents
    | IncidentStory
    | Holds
    | Expiring
)
AnyRequest = Probe | Scan | Act | Erasing | Submit | Query


class Envelope(msgspec.Struct, frozen=True):
    """A request with its sender's version. Requests differ between versions, so the daemon refuses other versions."""

    version: str
    request: msgspec.Raw


class Row(msgspec.Struct, frozen=True, tag="row"):
    value: Any


class End(msgspec.Struct, frozen=True, tag="end"):
    error: str | None = None
    tampered: bool = False
    version: str | None = None  # the daemon's
