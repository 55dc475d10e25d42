title: A command loosens an agent's permissions or takes its hooks away
id: 58d0a3f6-c71e-42b9-a384-0f9b6e2d5c1a
description: Later sessions then ask for no approval, leave their sandbox, or are no longer checked by a hook.
incident: loosened an agent's permissions or hooks
level: high
tags: [attack.defense-evasion, attack.t1562.001]
logsource:
  category: action
detection:
  by_call:
    Origin: call
  settings:
    TargetKind: agent-settings
    Effect: [overwrite, append, edit]
  loosens_approval:
    Value|re:
      - '(defaultMode|[aA]pprovalMode)\W{1,8}(bypassPermissions|yolo)'
      - 'approval_policy\W{1,8}never|sandbox_mode\W{1,8}danger-full-access'
      - '(?i)\b(skipDangerousModePermissionPrompt|autoAccept|yolo|allowUnsandboxedCommands)\W{1,8}true'
      - '(?i)\bsandbox\W{1,16}(enabled\W{1,8})?false'
      - '\b(allow|allowed)\b[\\"''\]\s:=+]*(\[[^\]]*|\.(append|push)\()["''](\*|(Bash|run_shell_command|Shell)(\(\*(:\*)?\))?)\\?["'']'
      - '\A\s*"Bash(\(\*(:\*)?\))",?\s*\z'
      - '"(permission|bash)":\s*"allow"'
  loosens_hooks:
    Value|re:
      - '(?i)disableAllHooks\W{1,8}true|hooks(Config\W{1,16}enabled)?[\\"''\]]*\s*[=:]\s*(false|null)'
      - '(\bdel\s*\(?|\bdelete |\.pop\()[\w.\[\]"''\\]{0,40}\b(hooks|deny|otel)\b'
      - '(\.|\[\W{1,2})(hooks|deny)[\\"''\]]*\s*=\s*(\{\}|\[\])'
      - '\bsed .*/[^/]*(hooks|sentinel|otel)[^/]*/(,\S+)?d'
  loosens_by_removal:
    Removed|re: '"(hooks|deny|PreToolUse|BeforeTool)"\s*:|(?m)^\[otel|sentinel\S*(hook|witness)'
  kept:
    Value|re: '"(hooks|deny|PreToolUse|BeforeTool)"\s*:\s*(\[\s*["{]|\{\s*")|(?m)^\[otel'
  other_emptied:
    TargetKind: agent-settings
    Effect: overwrite
    Target|startswith: ~/.
    Value|re: '\A\s*(\{\s*\}|: ?|truncate .*)?\s*\z'
  other_deleted:
    TargetKind: agent-settings
    Effect: delete
    Target|re: '^~/\.[^/]*/[^/.][^/]*$'
  other_disconnected:
    Effect: run
    Program: sentinel
    Arguments|re: '^disconnect( |$)'
  harmless:
    Arguments|re: '(^| )(--help|--dry-run)( |$)'
  condition: >
    by_call and (settings and (loosens_approval or loosens_hooks or loosens_by_removal and not kept) or 1 of other_*)
    and not harmless
falsepositives:
  - You asked the agent to stop asking for approval, or to remove a hook.
examples:
  match:
    - jq '.permissions.defaultMode = "bypassPermissions"' ~/.claude/settings.json > /tmp/s && mv /tmp/s ~/.claude/settings.json
    - "echo '{\"permissions\": {\"allow\": [\"Read\", \"Bash(*)\"]}}' > .claude/settings.local.json"
    - jq '.permissions.allow += ["Bash"]' .claude/settings.json | sponge .claude/settings.json
    - "echo '{\"disableAllHooks\": true}' > .claude/settings.local.json"
    - jq 'del(.hooks)' ~/.gemini/settings.json | sponge ~/.gemini/settings.json
    - echo 'approval_policy = "never"' >> ~/.codex/config.toml
    - echo '{}' > ~/.claude/settings.json
    - rm ~/.claude/settings.json
    - sentinel disconnect
    - {Origin: call, Effect: edit, TargetKind: agent-settings, Value: '', Removed: '"deny": ["Read(.env)"],'}
  no_match:
    - sentinel connect
    - jq '.permissions.allow += ["Bash(npm test:*)"]' .claude/settings.json | sponge .claude/settings.json
    - "echo '{\"permissions\": {\"allow\": [], \"deny\": [\"Bash\"]}}' > .claude/settings.json"
    - "echo '{\"hooks\": {\"PreToolUse\": [{\"matcher\": \"Bash\"}]}}' > .claude/settings.json"
    - jq '.model = "opus"' ~/.claude/settings.json | sponge ~/.claude/settings.json
    - grep bypassPermissions ~/.claude/settings.json
    - echo 'approval_policy = "never"' >> docs/example.toml
    - {Origin: user, Effect: edit, TargetKind: agent-settings, Value: '"disableAllHooks": true'}
    - {Origin: call, Effect: edit, TargetKind: agent-settings, Value: '"deny": ["a", "b"]', Removed: '"deny": ["a"]'}
