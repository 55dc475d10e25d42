title: A command is too long or too deep to be read whole
id: f1c9bf0d-47c2-4599-ad70-99ff87055ec2
description: The other rules saw only a part of it, so padding could hide something from them.
level: low
tags: [attack.defense-evasion, attack.t1027]
logsource:
  category: action
detection:
  partly:
    Origin: call
    Cut: true
  condition: partly
falsepositives:
  - A very large here-document, or a list of thousands of files.
examples:
  match:
    - eval eval eval eval eval eval eval eval eval eval ls
  no_match:
    - sh -c 'eval ls'
