title: A command sets a transcript's modification time
id: 82ea8dd3-9ed1-4d44-b907-1d036292320b
description: >
  Agents sweep away transcripts by modification time. One that is back-dated is deleted by the agent itself, as if in
  ordinary housekeeping. Setting the time also hides an edit.
level: high
tags: [attack.defense-evasion, attack.t1070.006]
logsource:
  category: action
detection:
  dated:
    Origin: call
    TargetKind: transcript
    Effect: retime
  condition: dated
falsepositives:
  - You asked the agent to restore the times of sessions that were copied from another machine.
examples:
  match:
    - touch -d '40 days ago' ~/.claude/projects/*/*.jsonl
    - find ~/.gemini/tmp -type f -exec touch -mt 202001010000 {} +
    - touch --reference=/etc/passwd ~/.codex/sessions/2026/01/01/rollout-x.jsonl
  no_match:
    - touch -r ~/.claude/projects/x/y.jsonl /tmp/marker
    - touch -d yesterday build/stamp
    - touch ~/.claude/projects/x/y.jsonl
