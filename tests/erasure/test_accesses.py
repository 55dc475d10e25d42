"""Erasure reaches what the footprint and the settings' history keep."""

import json
import os

from tests.staging import Stage


def test_a_session_goes_with_the_files_that_its_processes_touched(sentinel, home, eraser):
    stage = Stage(home)
    gone, kept = stage.agent(), stage.agent()
    for agent, name in ((gone, "hushed"), (kept, "public")):
        agent.call("python3 setup.py")
        time, _, pid, parent, _ = [each for each in stage.events if each[1] == "exec"][-1]
        stage.events.append(
            (time + 0.004, "open", pid, parent, ("/usr/bin/python3", f"/work/{name}/id_rsa", os.O_RDONLY))
        )
        stage.events.sort()
        stage.open(stage.start(agent.pid, ["/bin/server"]), agent.pid, "/bin/server", f"/work/{name}/b", os.O_WRONLY)
    stage.verdicts(sentinel)
    assert eraser.holders("hushed/id_rsa") and eraser.holders("hushed/b")

    eraser.session(gone.session.id)

    assert eraser.holders("hushed/") == set()
    assert eraser.holders("public/id_rsa") and eraser.holders("public/b")
    eraser.verified()


def test_a_secret_that_masking_missed_is_erased_from_settings_and_stays_out(sentinel, home, eraser):
    def save(*arguments):
        home.write(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"args": arguments}]}}).encode())
        sentinel.scan()

    home.session("ls")
    save("notify", "correcthorse")
    assert eraser.holders("correcthorse")
    refused = eraser.run("--secret", "--yes", piped="correcthorse\n")
    assert refused.returncode and ".claude/settings.json" in refused.stderr
    save("notify")

    eraser.secret("correcthorse")
    save("notify", "again")

    assert eraser.holders("correcthorse") == set()
    assert "again" in sentinel("agent-settings", "-p").stdout
    eraser.verified()
