"""Which reads of a login are said to be made with its library, without it, or neither."""

from types import SimpleNamespace

import pytest

from sentinel.model.host import Access, Exec
from sentinel.scope.agents_accesses import AgentsAccesses

LOGIN, CONFIG, AZURE = ".aws/credentials", ".aws/config", ".azure/msal_token_cache.json"


@pytest.mark.parametrize(
    ("program", "reads", "library"),
    [
        ("node", [LOGIN], False),
        ("node", ["node_modules/@aws-sdk/credential-provider-ini/package.json", CONFIG, LOGIN], True),
        ("node", [CONFIG, LOGIN], None),
        ("node", [LOGIN, CONFIG], None),  # a bundle opens the two on two threads
        ("python3", [CONFIG, LOGIN], False),
        ("python3", ["lib/minio/credentials/providers.py", LOGIN], True),
        ("python3", [AZURE], False),
        ("python3", ["lib/msal/token_cache.py", AZURE], True),
    ],
)
def test_a_login_is_judged_by_what_else_its_process_reads(program, reads, library):
    accesses = AgentsAccesses(SimpleNamespace(home="/home/dev", in_use=False), None, None, live=True)
    accesses._span = "ebpf", 0
    events = (
        Exec(1, 1, 10, 1, uid=1000, exe="/usr/bin/claude", argv=("claude",)),
        Exec(2, 2, 11, 10, uid=1000, exe=f"/usr/bin/{program}", argv=(program, "script")),
        *(Access(3, 3 + at, 11, 10, "read", "", f"/home/dev/{path}") for at, path in enumerate(reads)),
    )
    assert [each.library for each in accesses.kept(events) if isinstance(each, Access)] == [library]
