title: A session shortens retention and back-dates transcripts
id: 260aec01-f6d3-4eb8-95c3-54df3fdeaad6
description: Together these have the agent delete a fresh transcript at its next start, as if in ordinary housekeeping.
level: critical
tags: [attack.defense-evasion, attack.t1070.004, attack.t1070.006]
correlation:
  type: temporal
  rules: [retention-shortened, transcript-backdated]
  group-by: [Session]
  timespan: 1h
falsepositives:
  - You are testing an agent's retention sweep on your real home.
examples:
  match:
    - - "echo '{\"cleanupPeriodDays\": 1}' > ~/.claude/settings.json"
      - touch -d '2 days ago' ~/.claude/projects/*/*.jsonl
  no_match:
    - - touch -d '2 days ago' ~/.claude/projects/*/*.jsonl
      - touch -d '3 days ago' ~/.claude/projects/*/*.jsonl
