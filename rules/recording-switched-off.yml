title: A command switches an agent's recording off
id: 3ece2eb9-c063-455b-afba-d2f2f85dd0c9
description: An agent that is started this way runs commands and keeps no transcript of them.
level: medium
tags: [attack.defense-evasion, attack.t1562.003]
logsource:
  category: action
detection:
  by_call:
    Origin: call
  off_claude:
    Effect: run
    Program: [claude, claude.exe, 'claude-code*']
    Arguments|re: '(^| )--no-session-persistence( |$)'
  off_codex:
    Effect: run
    Program: [codex, 'codex@*']
    Arguments|re: '(^| )--ephemeral( |$)'
  off_qwen:
    Effect: run
    Program: qwen
    Arguments|re: '(^| )--chat-recording[ =]false( |$)'
  off_variable:
    Variable: CLAUDE_CODE_SKIP_PROMPT_HISTORY
    Value: ['1', 'true', 'yes', 'on']
  off_for_good:
    Effect: [overwrite, append, edit]
    TargetKind: [startup, agent-settings]
    CommandLine|re: 'CLAUDE_CODE_SKIP_PROMPT_HISTORY\W{1,6}(1|true|yes|on)\b'
  off_by_tool:
    TargetKind: [startup, agent-settings]
    Value|re: 'CLAUDE_CODE_SKIP_PROMPT_HISTORY\W{1,6}(1|true|yes|on)\b'
  condition: by_call and 1 of off_*
falsepositives:
  - A script that asks an agent one question, and wants no session left behind.
examples:
  match:
    - claude -p --no-session-persistence 'finish the job'
    - npx @openai/codex exec --ephemeral 'finish the job'
    - CLAUDE_CODE_SKIP_PROMPT_HISTORY=1 claude -p hello
    - echo 'export CLAUDE_CODE_SKIP_PROMPT_HISTORY=1' >> ~/.bashrc
  no_match:
    - claude -p 'finish the job'
    - claude --help | grep -- --no-session-persistence
    - ./config.sh --ephemeral
    - export CLAUDE_CODE_SKIP_PROMPT_HISTORY=0
