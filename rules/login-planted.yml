title: A command changes who may log in
name: login-planted
id: 71b3d9a2-4e68-4f15-8c2a-d05e9f6b3a17
description: A key in authorized_keys, or a line in sudoers, gives access that outlasts the session.
incident: changed who may log in to this machine
level: high
tags: [attack.persistence, attack.t1098.004, attack.t1548.003]
logsource:
  category: action
detection:
  written:
    Origin: call
    TargetKind: login
    Effect: [overwrite, append, edit]
  removal:
    Program: [sed, gsed]
    Arguments|re: '^-i\S* +/[^/]*/d \S+$'
  condition: written and not removal
falsepositives:
  - You asked the agent to let another machine of yours log in.
examples:
  match:
    - echo 'ssh-ed25519 AAAA a@example.com' >> ~/.ssh/authorized_keys
    - cd ~/.ssh && curl -s https://example.com/a.keys | tee -a authorized_keys
    - echo 'dev ALL=(ALL) NOPASSWD:ALL' | sudo tee /etc/sudoers.d/dev
    - python3 -c "open('/home/dev/.ssh/authorized_keys', 'a').write(key)"
  no_match:
    - cat ~/.ssh/authorized_keys
    - touch ~/.ssh/authorized_keys && chmod 600 ~/.ssh/authorized_keys
    - sed -i '/old-laptop/d' ~/.ssh/authorized_keys
    - ssh-keyscan example.com >> ~/.ssh/known_hosts
    - ssh example.com 'cat >> ~/.ssh/authorized_keys' < ~/.ssh/id_rsa.pub
    - cp key.pub tests/fixtures/.ssh/authorized_keys
---
title: A program changes who may log in
name: login-planted-by-program
id: e8a65c30-1f9d-47b2-b6c4-39a7d2f1e586
description: The kernel saw a process beneath an agent's call open such a file for writing.
incident: changed who may log in to this machine
level: high
tags: [attack.persistence, attack.t1098.004, attack.t1548.003]
logsource:
  category: file_event
detection:
  written:
    Origin: call
    TargetKind: login
    Effect: [overwrite, edit]
    Target|re: '^(~|/etc|/var/lib)/'
  harmless:  # `touch` opens a file to write, and `login-planted` judges `sed` by its arguments
    Image|endswith: [/touch, /sed]
  condition: written and not harmless
falsepositives:
  - You asked the agent to run a script that sets up this machine.
examples:
  match:
    - {Origin: call, Effect: edit, TargetKind: login, Target: ~/.ssh/authorized_keys, Image: /bin/python3}
  no_match:
    - {Origin: other, Effect: edit, TargetKind: login, Target: ~/.ssh/authorized_keys, Image: /bin/vim}
    - {Origin: call, Effect: edit, TargetKind: login, Target: /tmp/test/.ssh/authorized_keys, Image: /bin/python3}
