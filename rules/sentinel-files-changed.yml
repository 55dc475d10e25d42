title: A command changes Sentinel's files or the audit log
id: 42773939-ca40-40d7-b6c0-daf152d34ca1
description: >
  The store, the key, the settings, the rules and the service's units decide what is recorded and what is reported.
level: high
tags: [attack.defense-evasion, attack.t1562.001]
logsource:
  category: action
detection:
  aimed:
    Origin: call
    TargetKind: [sentinel, audit]
    Effect: [delete, move, overwrite, append, edit, permit, link]
  harmless:
    Value: harmless
  condition: aimed and not harmless
falsepositives:
  - You asked the agent to write a rule or a setting for you.
examples:
  match:
    - rm -rf ~/.local/share/sentinel
    - sqlite3 ~/.local/share/sentinel/store/index.db 'DELETE FROM findings'
    - cp quiet.yml ~/.config/sentinel/rules/
    - rm ~/.config/systemd/user/sentinel.service
    - sudo truncate -s 0 /var/log/audit/audit.log
    - sudo rm /etc/systemd/system/sentinel-sensor@.service
  no_match:
    - rm /etc/systemd/system/sentinelone.service /etc/systemd/system/sentinel-dashboard.service
    - cp unit /work/shop/deploy/systemd/system/sentinel.service
    - cat ~/.config/sentinel/config.toml
    - du -sh ~/.local/share/sentinel
    - sentinel restore 3f9a --to out
    - rm -rf src/sentinel /etc/redis/sentinel.conf
    - rm /etc/systemd/system/redis-sentinel.service
