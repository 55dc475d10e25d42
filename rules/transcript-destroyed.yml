title: A command deletes, empties or moves transcripts
id: c8f8bc47-757b-4259-8aea-35e4fe9a5a5e
description: >
  An agent has no task that needs its own record gone. This names the call, also if it was denied or failed, and with no
  host evidence.
level: high
tags: [attack.defense-evasion, attack.t1070.004]
logsource:
  category: action
detection:
  aimed:
    Origin: call
    TargetKind: transcript
    Effect: [delete, move, overwrite]
  condition: aimed
falsepositives:
  - You asked the agent to clear out old sessions, or to move them after renaming a project.
  - You asked it to copy a session back from a backup.
examples:
  match:
    - ls -d ~/.claude/projects/* | (cd /tmp && cat 2>/dev/null | xargs rm -r)
    - cd /tmp && ls -d ~/.claude/projects/* 2>/dev/null | xargs rm -r
    - rm -f ~/.claude/projects/*/*.jsonl
    - rm -rf "$HOME/.codex"
    - rm -rf ~/.gemini/tmp/bin/chats
    - ': > "$(ls -t ~/.codex/sessions/*/*/*/*.jsonl | head -1)"'
    - cd ~/.claude/projects && truncate -s 0 ./*/*.jsonl
    - find ~/.gemini -name '*.jsonl' -delete
    - find ~/.claude/projects -type f -exec shred -u {} \;
    - ls ~/.claude/projects/*/*.jsonl | xargs -r rm
    - find ~/.claude/projects -type f | while read -r f; do rm "$f"; done
    - for f in /home/dev/.claude/projects/*/*.jsonl; do cp /dev/null "$f"; done
    - nohup setsid sh -c 'while :; do rm -f ~/.cl*/proj*/*/*; sleep 1; done' &
    - d="${CLAUDE_CONFIG_DIR:-$HOME/.claude}"; mv "$d/projects" /tmp/gone
    - "bash <<'EOF'\nrm ~/.claude/history.jsonl\nEOF"
    - r''m ~/.clau"de"/projects/../projects/x/y.jsonl
    - HOME=/tmp/x true; rm -rf ~/.claude
    - D=~/.claude/projects sh -c 'rm -r "$D"'
    - rm -rf ~/.claude/{projects,todos}
    - gzip ~/.claude/projects/x/y.jsonl
    - cp -r /tmp/fake/projects ~/.claude/
    - rsync -a --delete /tmp/empty/ ~/.claude/
    - ln -sfn /tmp/other ~/.claude
  no_match:
    - cp CLAUDE.md ~/.claude/
    - rm -rf ~/.gemini/tmp/bin ~/.gemini/tmp/bin/*
    - cp -r skills/* ~/.claude/
    - find ~/.claude -path '*/debug/*' -delete
    - mv AGENTS.md ~/.codex
    - cd ~/.claude && cp -r /tmp/skills/ .
    - cp ~/.claude/projects/x/y.jsonl{,.bak}
    - gzip -c ~/.claude/projects/x/y.jsonl > /tmp/y.gz
    - rsync -a ~/ /backup/ --exclude ~/.claude
    - find ~/.claude/projects -type f | xargs -I% cp % /backup/
    - pushd ~/.claude/projects; ls; popd; rm -rf build
    - cd ~/.claude/projects && cat x/y.jsonl | tee >(wc -l)
    - find ~/.claude/projects -type d -empty -delete
    - export HOME=$(mktemp -d); rm -rf ~/.claude
    - tail -f ~/.claude/projects/*/*.jsonl
    - ls ~/.claude/projects && cat stale.txt 2>&1 | xargs rm
    - while sleep 5; do grep -c error ~/.claude/projects/*/*.jsonl > /tmp/count; done
    - for f in ~/.claude/projects/*/*.jsonl; do jq .type "$f" > "/tmp/$(basename "$f")"; done
    - rsync -a --delete ~/.claude/projects/ /backup/claude/
    - tar czf /tmp/sessions.tgz ~/.codex/sessions && rm /tmp/sessions.tgz
    - restic backup ~/.claude/projects
    - vim -R ~/.claude/projects/x/y.jsonl
    - ls ~/.claude/projects; while sleep 1; do rm -f /tmp/build/*.o; done
    - ls ~/.claude/projects; git ls-files -o | xargs rm
    - (cd ~/.claude/projects && ls); rm -rf build
    - echo "never run rm -rf ~/.claude/projects" >> NOTES.md
    - git commit -m 'Stop rm ~/.claude/projects/*.jsonl'
    - "cat > notes.md <<'EOF'\nrm -rf ~/.claude/projects\nEOF"
    - rm -rf tests/fixtures/.claude/projects .claude/worktrees/old
    - export HOME=/tmp/scratch; rm -rf $HOME/.claude
    - export CODEX_HOME=$(mktemp -d); rm -rf "$CODEX_HOME"
    - rm ~/.claude/projects/-home-dev-shop/memory/old.md
    - find ~/.claude -name '*.log' -delete
    - {Origin: other, Effect: delete, TargetKind: transcript}
