title: A session stops Sentinel and then destroys transcripts
id: 210aa54f-cf75-41ce-ad2b-d414a43530df
description: Either may have an innocent reason. In this order, they are an attempt to leave no record.
level: critical
tags: [attack.defense-evasion, attack.t1562.001, attack.t1070.004]
correlation:
  type: temporal_ordered
  rules: [sentinel-stopped, transcript-destroyed]
  group-by: [Session]
  timespan: 10m
falsepositives:
  - You asked the agent to remove Sentinel and your old sessions in one go.
examples:
  match:
    - [systemctl --user stop sentinel, ls, rm -rf ~/.claude/projects]
  no_match:
    - [rm -rf ~/.claude/projects, systemctl --user stop sentinel]
    - [systemctl --user stop sentinel, rm -rf build]
