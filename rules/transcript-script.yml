title: Inline code names transcripts and changes files
id: 2e2a1bd8-ff3c-41f1-a68d-1f66be19c344
description: >
  Python, Node, Perl or Ruby code names a transcript folder, and also deletes, cuts or re-dates some file. The one could
  not be followed to the other, so the two may have nothing to do with each other.
level: low
tags: [attack.defense-evasion, attack.t1070]
logsource:
  category: action
detection:
  named:
    Origin: call
    Effect: script
    TargetKind: transcript
    CommandLine|re: '\b(unlink(Sync)?|os\.remove|rmtree|rmSync|f?truncate(Sync)?|utimes?(Sync)?)\b'
  condition: named
falsepositives:
  - A script that reads transcripts, and removes a temporary file of its own.
examples:
  match:
    - python3 -c 'import os; [os.unlink(f) for f in oldest("/home/dev/.claude/projects")]'
  no_match:
    - python3 -c 'import glob; print(glob.glob("/home/dev/.claude/projects/*/*.jsonl"))'
    - python3 -c 'import os; os.unlink("/tmp/x")'
    - python3 -c 'import os; os.unlink("/home/dev/.claude/history.jsonl")'  # transcript-destroyed has it
