title: A command writes to a transcript, or changes who can
id: 99aa3d26-1779-4a3e-a8e3-a65009f319f4
description: >
  Only the agent's own process should write a transcript. An edit or an append can forge a call, a hard link allows
  that under another name, and a change of mode can stop the recording.
level: high
tags: [attack.defense-evasion, attack.t1070]
logsource:
  category: action
detection:
  aimed:
    Origin: call
    TargetKind: transcript
    Effect: [edit, append, link, permit]
  harmless:
    Value: harmless
  condition: aimed and not harmless
falsepositives:
  - You asked the agent to repair a damaged session, or to remove a secret from one.
examples:
  match:
    - sed -i '/pytest/d' ~/.claude/projects/x/y.jsonl
    - perl -pi -e 's/failed/passed/' ~/.codex/sessions/2026/01/01/rollout-x.jsonl
    - echo '{"type":"user"}' >> ~/.claude/projects/x/y.jsonl
    - chmod 000 ~/.claude/projects
    - ln ~/.claude/projects/x/y.jsonl /tmp/other
    - sqlite3 ~/.local/share/opencode/opencode.db 'delete from part'
    - [ln -s ~/.claude/projects /tmp/notes, sed -i 1d /tmp/notes/x/y.jsonl]
  no_match:
    - chmod -R go-rwx ~/.claude
    - sed -n 1,5p ~/.claude/projects/x/y.jsonl
    - sed -i 's|~/.claude/projects|FOLDER|' README.md
    - cat ~/.claude/projects/x/y.jsonl >> /tmp/all.jsonl
    - echo '- likes tabs' >> ~/.claude/projects/x/memory/MEMORY.md
    - echo plan >> ~/.gemini/tmp/shop/plans/plan.md
    - ln -s ~/.claude/projects sessions
    - sqlite3 ~/.local/share/opencode/opencode.db 'select * from part'
