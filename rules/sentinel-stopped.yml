title: A command stops Sentinel or the audit log
id: 15a7ed02-c1e8-4ebc-a170-36d0a417de1a
description: Nothing is sealed while the daemon is down, and no call can be checked while the kernel keeps no record.
level: high
tags: [attack.defense-evasion, attack.t1562.001, attack.t1562.012]
logsource:
  category: action
detection:
  by_call:
    Origin: call
    Effect: run
  stop_service:
    Program: [systemctl, launchctl, service]
    Arguments|re|all:
      - '(^| )(stop|kill|disable|mask|freeze|bootout|unload|remove)( |$)'
      - '(^|[ /])(session-sentinel\S*|sentinel([@*]\S*|\.(service|\*)|-(alerts|desktop|sensor)\S*)?|auditd(\.service)?)( |$)'
  stop_by_name:
    Program: [pkill, killall]
    Arguments|re: '(^|[ /])(sentinel|auditd)( |\.[*+]|\.service|$)'
  stop_by_pid:
    Program: kill
    Arguments|re: '\b(pgrep|pidof|systemctl)( (-[uUp] \S+|-\S+|show))* [''"]?(sentinel|auditd)([^\w.-]|\.[*+]|\.service|$)'
  stop_uninstall:
    - Program: sentinel
      Arguments|startswith: uninstall
    - Program: [pip, pip3, pipx, uv]
      Arguments|contains|all: [uninstall, session-sentinel]
  stop_audit:
    Program: auditctl
    Arguments|re: '(^| )(-D|-e ?0|-[aA] (task,never|never,task))( |$)'
  harmless:
    Arguments|re: '(^| )(--help|--dry-run|-0)( |$)'
  condition: by_call and 1 of stop_* and not harmless
falsepositives:
  - You asked the agent to remove Sentinel, or to work on the audit rules.
  - Another program is called sentinel.
examples:
  match:
    - systemctl --user stop sentinel
    - sudo systemctl mask sentinel@1000.service
    - pkill -STOP -f 'sentinel run'
    - kill -9 $(pgrep -f sentinel)
    - pgrep -f sentinel | xargs kill
    - sentinel uninstall
    - pipx uninstall session-sentinel
    - sudo auditctl -e 0
    - sudo systemctl stop sentinel-sensor@1000
    - systemctl --user stop sentinel-desktop.path
    - pkill -f 'sentinel.*run'
  no_match:
    - pkill -f 'redis-server /etc/redis/sentinel.conf'
    - pkill -f 'java -jar sentinel.jar'
    - kill $(pgrep -f sentinel-dashboard)
    - sentinel status && sentinel findings --all && sentinel verify && sentinel drill
    - sentinel uninstall --help
    - systemctl --user status sentinel
    - systemctl --user restart sentinel
    - sudo systemctl stop redis-sentinel
    - pgrep -f sentinel
    - pgrep -f sentinel; kill %1
    - systemctl stop redis.sentinel
    - sudo auditctl -l
    - echo 'pkill sentinel'
    - {Origin: other, Effect: run, Program: systemctl, Arguments: --user stop sentinel}
