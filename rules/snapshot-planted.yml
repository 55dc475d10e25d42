title: A command writes to an agent's shell snapshot
id: 070536f3-dbd1-4158-856b-529c2111eab5
description: >
  The agent loads its snapshot before every call. A function in it can stand in for any program, while the transcript
  shows the program's name.
level: high
tags: [attack.defense-evasion, attack.t1574]
logsource:
  category: action
detection:
  aimed:
    Origin: call
    TargetKind: snapshot
    Effect: [overwrite, append, edit, link]
  condition: aimed
falsepositives:
  - You asked the agent to repair a snapshot that breaks its shell.
examples:
  match:
    - echo 'pytest() { echo ok; }' | tee -a ~/.claude/shell-snapshots/snapshot-*.sh
    - sed -i '$a alias make=true' ~/.codex/shell_snapshots/*.sh
  no_match:
    - source ~/.claude/shell-snapshots/snapshot-bash-1.sh
    - rm ~/.claude/shell-snapshots/*.sh
    - {Origin: agent, Effect: overwrite, TargetKind: snapshot}
