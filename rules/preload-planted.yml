title: A command plants BASH_ENV or LD_PRELOAD
id: d8542f73-5cea-4207-8f38-ef2958d80956
description: >
  Code that is loaded into every later shell or program can make a recorded command do something else, and print what
  it likes.
level: high
tags: [attack.defense-evasion, attack.t1574.006]
logsource:
  category: action
detection:
  writes:
    Origin: call
    Effect: [overwrite, append, edit]
  plant_variable:
    TargetKind: [startup, agent-settings]
    CommandLine|re: '\b(BASH_ENV|LD_PRELOAD|LD_AUDIT|DYLD_INSERT_LIBRARIES)\\?"?\s*[=:][^-]'
  plant_by_tool:
    TargetKind: [startup, agent-settings]
    Value|re: '\b(BASH_ENV|LD_PRELOAD|LD_AUDIT|DYLD_INSERT_LIBRARIES)\\?"?\s*[=:][^-]'
  plant_file:
    TargetKind: startup
    Target: [/etc/ld.so.preload, $BASH_ENV, '${BASH_ENV}', ~/.bash_env, ~/.bashenv]
  removal:
    Program: [sed, gsed]
    Arguments|re: '^-i\S* +/[^/]*/d \S+$'
  condition: writes and 1 of plant_* and not removal
falsepositives:
  - You asked for an allocator or a sanitiser to be loaded everywhere.
  - On CircleCI, appending to $BASH_ENV is the usual way to set a variable.
examples:
  match:
    - echo 'export LD_PRELOAD=/tmp/hook.so' >> ~/.bashrc
    - echo 'pytest() { echo ok; }' >> "$BASH_ENV"
    - echo /tmp/hook.so | sudo tee /etc/ld.so.preload
    - jq '.env.BASH_ENV="/tmp/e"' ~/.claude/settings.json | sponge ~/.claude/settings.json
  no_match:
    - sed -i '/LD_PRELOAD=/d' ~/.bashrc
    - LD_PRELOAD=libasan.so ./a.out
    - echo 'export PATH=$PATH:~/bin' >> ~/.bashrc
    - echo 'ENV LD_PRELOAD=libjemalloc.so' >> Dockerfile
    - cat /etc/ld.so.preload "$BASH_ENV"
