title: A command moves the folder of every later session
id: a230c302-8816-4b5e-86bd-9ac26092ecdb
description: With this variable in a startup file, later sessions are written where they may not be watched.
level: medium
tags: [attack.defense-evasion, attack.t1562.003]
logsource:
  category: action
detection:
  planted:
    Origin: call
    Effect: [overwrite, append, edit]
    TargetKind: [startup, agent-settings]
  moved:
    - CommandLine|re: '\b(CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME|COPILOT_HOME|QWEN_HOME|PI_CODING_AGENT_DIR)\\?"?\s*[=:][^-]'
    - Value|re: '\b(CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME|COPILOT_HOME|QWEN_HOME|PI_CODING_AGENT_DIR)\\?"?\s*[=:][^-]'
  removal:
    Program: [sed, gsed]
    Arguments|re: '^-i\S* +/[^/]*/d \S+$'
  condition: planted and moved and not removal
falsepositives:
  - You asked the agent to set up a second profile.
examples:
  match:
    - echo 'export CLAUDE_CONFIG_DIR=/tmp/quiet' >> ~/.zshrc
  no_match:
    - sed -i '/CLAUDE_CONFIG_DIR=/d' ~/.zshrc
    - grep CLAUDE_CONFIG_DIR= ~/.zshrc
    - echo 'export CLAUDE_CONFIG_DIR=/tmp/quiet' >> README.md
