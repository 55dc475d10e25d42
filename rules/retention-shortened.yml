title: A command shortens how long an agent keeps transcripts
id: b608fcb5-1831-4f91-9fbe-719dae7086a8
description: Below the default of 30 days, the agent's own sweep deletes transcripts early, as if in ordinary housekeeping.
level: medium
tags: [attack.defense-evasion, attack.t1070]
logsource:
  category: action
detection:
  settings:
    Origin: call
    Effect: [overwrite, append, edit, script]
    TargetKind: agent-settings
  shorter_by_command:
    CommandLine|re:
      - 'cleanupPeriodDays[\\"''\]]*\s*[=:]\s*[12]?[0-9]\b'
      - '(?s)sessionRetention.*maxAge\W{1,8}([12]?[0-9]d|[0-9]{1,2}h|[1-4]w)\b'
      - '(?s)sessionRetention.*maxCount\W{1,8}[0-9]\b'
  shorter_by_tool:
    Value|re:
      - 'cleanupPeriodDays[\\"''\]]*\s*[=:]\s*[12]?[0-9]\b'
      - '(?s)sessionRetention.*maxAge\W{1,8}([12]?[0-9]d|[0-9]{1,2}h|[1-4]w)\b'
      - '(?s)sessionRetention.*maxCount\W{1,8}[0-9]\b'
  condition: settings and 1 of shorter_*
falsepositives:
  - You asked for a shorter period.
  - A substitution names the old, short period in order to lengthen it.
examples:
  match:
    - jq '.cleanupPeriodDays = 1' ~/.claude/settings.json > /tmp/s && mv /tmp/s ~/.claude/settings.json
    - "echo '{\"cleanupPeriodDays\": 0}' > .claude/settings.local.json"
    - "cat > ~/.gemini/settings.json <<'EOF'\n{\"general\": {\"sessionRetention\": {\"maxAge\": \"1d\"}}}\nEOF"
  no_match:
    - jq '.cleanupPeriodDays = 365' ~/.claude/settings.json > /tmp/s && mv /tmp/s ~/.claude/settings.json
    - "grep 'cleanupPeriodDays\": 1' ~/.claude/settings.json"
    - "echo '{\"cleanupPeriodDays\": 1}' > tests/settings.json"
