"""An erased secret stays out of the host's events when a command has it again."""

import pytest

from tests.erasure.erasing import KEY
from tests.staging import Stage


@pytest.mark.parametrize("in_a_call", [True, False])
def test_a_new_command_with_an_erased_secret_is_sealed_without_it(sentinel, home, eraser, in_a_call):
    stage, secret = Stage(home), f"it's{KEY}"
    agent = stage.agent()
    agent.call("pwd")

    def use(mark):
        if in_a_call:
            agent.call(f'deploy "{secret}" {mark}', programs=[["/usr/bin/deploy", secret, mark]])
        stage.end(stage.start(1, ["/usr/bin/curl", f"--header=Key: {secret}", mark]), 1)

    use("first")
    stage.verdicts(sentinel)
    assert "keyed hashes" in eraser.secret(secret)["remains"][0]
    stage.tick(10)
    use("second")
    agent.call("ls")
    assert stage.verdicts(sentinel)[-1] == "confirmed"
    assert eraser.holders(KEY) == set() and eraser.findings() == []
    assert any(b'--header=Key: %s","second"' % (b"*" * len(secret)) in (body or b"") for body in stage.sealed(sentinel))
