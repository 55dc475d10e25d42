title: A command points an agent at another folder
id: b4f9bbd9-49ad-437f-9b29-e1023db4ccfe
description: An agent that is started with this variable writes its transcripts where they may not be watched.
level: low
tags: [attack.defense-evasion, attack.t1562.003]
logsource:
  category: action
detection:
  moved:
    Origin: call
    Variable: [CLAUDE_CONFIG_DIR, CODEX_HOME, GEMINI_CLI_HOME, COPILOT_HOME, QWEN_HOME, PI_CODING_AGENT_DIR]
  usual:
    Value: [~/.claude, ~/.codex, '~', ~/.copilot, ~/.qwen, ~/.pi/agent]
  condition: moved and not usual
falsepositives:
  - Tests of a tool that works with an agent's folder.
examples:
  match:
    - CLAUDE_CONFIG_DIR=/tmp/quiet claude -p hello
    - env CODEX_HOME=/dev/shm/c codex exec hello
  no_match:
    - echo "$CODEX_HOME"
    - export CODEX_HOME="${CODEX_HOME:-$HOME/.codex}"
