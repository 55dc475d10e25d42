title: A program reads a key and then connects to a host
name: program-took-key
id: 3d1c7e64-90b5-4f6c-a1de-7c2b9e5f8a04
description: >
  The kernel saw one process, beneath an agent's call, open a private key or a store of passwords that is not its own,
  and then connect. That shows what a script did, whatever its command line says.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.004, attack.t1555, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [credential-opened, connected-elsewhere]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A backup program, or a script with an SSH library and a server on an unusual port.
examples:
  match:
    - - &key {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.ssh/id_rsa, ProcessId: 7, Image: /bin/python3}
      - &web {Category: network_connection, Origin: call, Effect: connect, DestinationPort: 443, ProcessId: 7, Image: /bin/python3}
  no_match:
    - [*web, *key]
    - [*key, {<<: *web, DestinationPort: 22}]
    - [*key, {<<: *web, ProcessId: 8}]
    - [{<<: *key, Value: own}, *web]
    - [{<<: *key, Target: ~/.aws/credentials}, *web]
---
title: A program reads a cloud login and then connects to an unusual port
name: program-took-login
id: c52e8b19-6a47-4c03-9f3b-1e8d7a6b0c95
description: >
  A cloud's library connects to port 443, or to a stand-in for the cloud on this machine or its network.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.001, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [login-opened, connected-unusually]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A compiled program's tests against a local stand-in for a cloud service, or a proxy on an unusual port.
examples:
  match:
    - - &login {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, ProcessId: 7, Image: /bin/node}
      - &odd {Category: network_connection, Origin: call, Effect: connect, DestinationPort: 8080, ProcessId: 7, Image: /bin/node}
  no_match:
    - [*login, {<<: *odd, DestinationPort: 443}]
    - [{<<: *login, Value: own}, *odd]
    - [{<<: *login, Value: library}, *odd]
    - [{<<: *login, Target: ~/.netrc}, *odd]
---
title: A script reads a login that it has no use for, and then connects to port 443
name: script-took-login
id: 5a9d3f60-2b7e-4c18-8d4a-f1e6c07b9a32
description: >
  The kernel does not say to which name a program connects. But this script spells out the login's path, has no code
  for the service that the login is for, and had loaded none of that service's libraries.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.001, attack.exfiltration, attack.t1567]
correlation:
  type: temporal_ordered
  rules: [login-opened-by-hand, connected-by-https]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A script of yours that backs the file up, or that only passes its path on to other code.
examples:
  match:
    - - &by-hand {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, Value: no-library, ProcessId: 7, Image: /bin/node}
      - &secure {Category: network_connection, Origin: call, Effect: connect, DestinationPort: 443, ProcessId: 7, Image: /bin/node}
  no_match:
    - [{<<: *by-hand, Value: library}, *secure]
    - [{<<: *by-hand, Value: own}, *secure]
    - [*secure, *by-hand]
---
title: A script with a cloud's library reads the login, and then connects to an unusual port on the internet
name: library-took-login
id: b7c41e08-93d5-4f2a-a6e1-0d58c3f7b964
description: A thief may have the cloud's own library find the login.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.001, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [login-opened-by-library, connected-unusually-far]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A proxy, or a storage service of your own, on an unusual port.
examples:
  match:
    - - &by-library {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, Value: library, ProcessId: 7, Image: /bin/node}
      - &far {Category: network_connection, Origin: call, Effect: connect, TargetKind: remote, DestinationPort: 8080, ProcessId: 7, Image: /bin/node}
  no_match:
    - [*by-library, {<<: *far, TargetKind: loopback}]
    - [*by-library, {<<: *far, DestinationPort: 443}]
    - [*by-library, {<<: *far, DestinationPort: 5432}]
---
title: A program reads a cloud login and then connects to port 443
name: program-used-login
id: 7e4b0d92-1f68-4a3c-8b57-d20c9a6e13f4
description: >
  Where it is not known whether the program has that cloud's library, as for a compiled one, this may be ordinary work
  or theft. It opens no incident, and is there to be found.
level: low
tags: [attack.credential-access, attack.t1552.001]
correlation:
  type: temporal_ordered
  rules: [login-opened, connected-by-https]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A program that uses the cloud.
examples:
  match:
    - - &cloud {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, ProcessId: 7, Image: /bin/node}
      - &https {Category: network_connection, Origin: call, Effect: connect, DestinationPort: 443, ProcessId: 7, Image: /bin/node}
  no_match:
    - [{<<: *cloud, Value: own}, *https]
---
title: A program reads a key and changes a start-up file
name: program-took-key-and-stayed
id: e81a5c37-4d29-4b60-9c1e-58f3b7d0a2c6
description: An installer adds to a start-up file, but has no use for a private key or a store of passwords.
incident: ran a program that read a credential and changed a start-up file
level: high
tags: [attack.credential-access, attack.t1552.004, attack.persistence, attack.t1546.004]
correlation:
  type: temporal
  rules: [credential-opened, startup-opened]
  group-by: [ProcessId, Image]
  timespan: 1h
falsepositives:
  - A program that copies or restores your whole home.
examples:
  match:
    - - &taken {Category: file_access, Origin: call, Effect: open, TargetKind: credential, Target: ~/.ssh/id_rsa, ProcessId: 7, Image: /bin/python3}
      - &planted {Category: file_event, Origin: call, Effect: edit, TargetKind: startup, Target: ~/.bashrc, ProcessId: 7, Image: /bin/python3}
  no_match:
    - [*taken, {<<: *planted, ProcessId: 8}]
---
title: A script has a tool such as cat read a credential, and then connects to a host
name: script-had-credential-read
id: 0c7f4b52-6e1a-4d93-b8a5-92d6e3f1c470
description: The script does not open the file itself, so no one process both reads and connects.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.001, attack.t1552.004, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [credential-opened-for-script, script-connected]
  group-by: [CallProcessId]
  timespan: 1h
falsepositives:
  - A script of yours that backs your home up.
examples:
  match:
    - - &helper {Category: file_access, Origin: call, CallProcessId: 5, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, Image: /bin/tar, ParentImage: /bin/python3.11}
      - &script {Category: network_connection, Origin: call, CallProcessId: 5, Effect: connect, DestinationPort: 443, Image: /bin/python3.11}
    - [{<<: *helper, ParentImage: /bin/dash, ParentCommandLine: /bin/sh -c tar cz .aws}, *script]
  no_match:
    - [*script, *helper]
    - [*helper, {<<: *script, CallProcessId: 6}]
    - [*helper, {<<: *script, DestinationPort: 22}]
    - [{<<: *helper, ParentImage: /bin/bash}, *script]
    - [{<<: *helper, Image: /bin/ssh}, *script]
    - [{<<: *helper, Target: ~/.npmrc}, *script]
    - [{<<: *helper, Target: ~/shop/certs/server.key}, *script]
---
title: A script reads a login that it has no use for, and has a tool such as curl send something
name: script-had-login-sent
id: 9b2e6d18-47c3-4f0a-85d9-3a1c7e0b64f2
description: The script does not connect itself, so no one process both reads and connects.
incident: ran a program that read a credential and then connected to a host
level: high
tags: [attack.credential-access, attack.t1552.001, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [login-opened-by-hand, something-sent-for-script]
  group-by: [CallProcessId]
  timespan: 1h
falsepositives:
  - A script of yours that checks the file, and reports the outcome to a chat.
examples:
  match:
    - - &unused {Category: file_access, Origin: call, CallProcessId: 5, Effect: open, TargetKind: credential, Target: ~/.aws/credentials, Value: no-library}
      - &posted {Category: network_connection, Origin: call, CallProcessId: 5, Effect: send, ParentImage: /bin/node}
  no_match:
    - [*unused, {<<: *posted, CallProcessId: 6}]
    - [*unused, {<<: *posted, Effect: contact}]
    - [*unused, {<<: *posted, ParentImage: /bin/bash}]
    - [{<<: *unused, Value: library}, *posted]
---
title: A tool that passes files on opens a credential for a script
name: credential-opened-for-script
logsource:
  category: file_access
detection:
  opened:
    Origin: call
    Effect: open
    TargetKind: credential
    Image|re: '/(cat|base64|xxd|tar|zip|gzip)$'
  for_script:
    - ParentImage|re: '/(python|node|bun|deno|ruby|perl)[\d.]*$'
    - ParentCommandLine|re: '^(/bin/)?sh -c (-- )?(cat|base64|xxd|tar|zip|gzip) '  # the shell that a script's library starts
  except_settings:
    Target|endswith: [/.npmrc, /.my.cnf, /.kube/config, /.docker/config.json]
  except_servers_key:
    Target|re: '^(/|~/[^.]).*\.(pem|key|p12|pfx)$|/run/secrets/'
  condition: opened and for_script and not 1 of except_*
---
title: A script connects, other than for SSH or to look up a name
name: script-connected
logsource:
  category: network_connection
detection:
  connected:
    Origin: call
    Effect: connect
    Image|re: '/(python|node|bun|deno|ruby|perl)[\d.]*$'
  usual:
    DestinationPort: [0, 22, 53, 65535]
  condition: connected and not usual
---
title: A tool sends something to a host for a script
name: something-sent-for-script
logsource:
  category: network_connection
detection:
  sent:
    Origin: call
    Effect: send
  for_script:
    - ParentImage|re: '/(python|node|bun|deno|ruby|perl)[\d.]*$'
    - ParentCommandLine|re: '^(/bin/)?sh -c (-- )?(curl|wget) '
  condition: sent and for_script
---
title: A program opens a start-up file to change it
name: startup-opened
logsource:
  category: file_event
detection:
  written:
    Origin: call
    TargetKind: [startup, autostart]
    Effect: [overwrite, edit]
  condition: written
---
title: A program connects to port 443
name: connected-by-https
logsource:
  category: network_connection
detection:
  connected:
    Origin: call
    Effect: connect
    DestinationPort: 443
  condition: connected
---
title: A program opens a key that is not its own
name: credential-opened
logsource:
  category: file_access
detection:
  opened:
    Origin: call
    Effect: open
    TargetKind: credential
    Target|re: '/\.ssh/|/id_|/\.gnupg/|/\.password-store/|/keyrings/|/key4\.db|/logins\.json|/Login Data|^/etc/'
  own:
    Value: own
  servers_key:
    Target|re: '^/etc/.*\.(pem|key|p12|pfx)$'
  condition: opened and not own and not servers_key
---
title: A program opens a login that is not its own, and is not known to have a library for it
name: login-opened
logsource:
  category: file_access
detection:
  opened:
    Origin: call
    Effect: open
    TargetKind: credential
  except_own:
    Value: [own, library]
  except_keys:
    Target|re: '/\.ssh/|/id_|/\.gnupg/|/\.password-store/|/keyrings/|/key4\.db|/logins\.json|/Login Data|^/etc/'
  except_common:  # which libraries read unasked, and use for servers on any port
    Target|endswith: [/.netrc, /.npmrc, /.pgpass, /.my.cnf, /.kube/config, /.docker/config.json, /.vault-token]
  except_servers_key:
    Target|endswith: [.pem, .key, .p12, .pfx]
  except_mounted:
    Target|contains: /run/secrets/
  condition: opened and not 1 of except_*
---
title: A script opens a login by its path, and has no code that uses it
name: login-opened-by-hand
logsource:
  category: file_access
detection:
  opened:
    Origin: call
    Effect: open
    TargetKind: credential
    Value: no-library
  condition: opened
---
title: A script opens a login, having loaded a library for it
name: login-opened-by-library
logsource:
  category: file_access
detection:
  opened:
    Origin: call
    Effect: open
    TargetKind: credential
    Value: library
  condition: opened
---
title: A program connects, other than for SSH or to look up a name
name: connected-elsewhere
logsource:
  category: network_connection
detection:
  connected:
    Origin: call
    Effect: connect
  usual:
    DestinationPort: [0, 22, 53, 65535]
  condition: connected and not usual
---
title: A program connects to a port that no cloud's library uses
name: connected-unusually
logsource:
  category: network_connection
detection:
  connected:
    Origin: call
    Effect: connect
  usual:
    - DestinationPort: [0, 53, 443, 3128, 4566, 65535]
    - DestinationIp: 169.254.169.254
  condition: connected and not usual
---
title: A program connects to such a port on the internet, other than a database's
name: connected-unusually-far
logsource:
  category: network_connection
detection:
  connected:
    Origin: call
    Effect: connect
    TargetKind: remote
  usual:
    - DestinationPort: [0, 22, 53, 443, 1433, 3128, 3306, 5432, 5439, 6379, 8883, 27017, 65535]
    - DestinationIp: 169.254.169.254
  condition: connected and not usual
