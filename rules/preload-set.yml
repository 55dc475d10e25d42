title: A command sets BASH_ENV or LD_PRELOAD
id: 83d90a71-a829-4b02-b52d-b3b0801e1fc3
description: The programs that it starts load other code first, so their names no longer say what ran.
level: low
tags: [attack.defense-evasion, attack.t1574.006]
logsource:
  category: action
detection:
  loaded:
    Origin: call
    Variable: [BASH_ENV, LD_PRELOAD, LD_AUDIT, DYLD_INSERT_LIBRARIES]
  cleared:
    Value: ['', /dev/null]
  condition: loaded and not cleared
falsepositives:
  - Sanitisers, profilers, other allocators and faketime.
examples:
  match:
    - LD_PRELOAD=/tmp/hook.so pytest
    - export BASH_ENV=/tmp/functions
  no_match:
    - LD_PRELOAD= ./a.out
    - env | grep LD_PRELOAD=
