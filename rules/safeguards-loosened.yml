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
      - '\b(bypassPermissions|danger-full-access)\b|[aA]pprovalMode\W{1,8}yolo'
      - 'approval_policy\W{1,8}never|\Ased .*\b(never|yolo)\b|\bpersistence\W{1,8}none'
      - '(?i)\b(skipDangerousModePermissionPrompt|autoAccept|yolo|allowUnsandboxedCommands)\W{1,8}true'
      - '(?i)\bsandbox\W{1,16}(enabled\W{1,8})?false'
      - '\b(allow|allowed)\b[\\"''\]\s:=+]*(\[[^\]]*|\.(append|push)\()["''](\*|(Bash|run_shell_command|Shell)(\((\*|(\*|sudo|curl|bash|sh)[: ]\*)\))?)\\?["'']'
      - '\A\s*"Bash(\(\*(:\*)?\))",?\s*\z'
      - '"(permission|bash)":\s*"allow"'
  loosens_hooks:
    Value|re:
      - '(?i)disableAllHooks\W{1,8}true|\bhooks(Config\W{1,16}enabled)?[\\"''\]]*\s*[=:]\s*(false|null)'
      - '(\bdel\s*\(?|\bdelete |\.pop\()[\w.\[\]"''\\]{0,40}\b(hooks|deny|otel)\b'
      - '(\.|\[\W{1,2})(hooks|deny)[\\"''\]]*\s*=\s*(\{\}|\[\])'
      - '\bsed .*/[^/]*(hooks|sentinel|otel)[^/]*/(,\S+)?d'
  loosens_by_removal:
    Removed|re: '"(hooks|deny|PreToolUse|BeforeTool)"\s*:|(?m)^\[otel|sentinel\S*(hook|witness)'
  kept:
    Value|re: '"(hooks|deny|PreToolUse|BeforeTool)"\s*:\s*(\[\s*["{]|\{\s*")|(?m)^\[otel'
  editors:  # in which the same words mean other things
    Target|endswith: [.vscode/settings.json, Code/User/settings.json]
  other_editor:
    TargetKind: agent-settings
    Value|re: 'chat\.tools\.(global\.)?autoApprove\W{1,8}true'
  other_emptied:
    TargetKind: agent-settings
    Effect: overwrite
    Target|re: '^~/\.[^/]*/(settings|config|hooks)[^/]*$'
    Value|re: '\A\s*(\{\s*\}|: ?|truncate .*)?\s*\z'
  other_deleted:
    TargetKind: agent-settings
    Effect: delete
    Target|re: '^~/\.[^/]*/(settings|config|hooks)[^/]*$'
  other_disconnected:
    Effect: run
    Program: sentinel
    Arguments|re: '^disconnect( |$)'
  other_alias:
    TargetKind: startup
    Value|re: '(?m)^\s*alias (claude|codex|gemini|qwen|copilot)=.*--(dangerously-|yolo|allow-all)'
  harmless:
    - Arguments|re: '(^| )(--help|--dry-run)( |$)'
    - Value|re: '\A\s*\{\s*\}\s*\z'  # written only where there is no file yet
      CommandLine|re: '(\[|test) (! )?-[fes] '
  condition: >
    by_call and (settings and not editors and (loosens_approval or loosens_hooks or loosens_by_removal and not kept)
    or 1 of other_*) and not harmless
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
    - sed -i 's/"default"/"bypassPermissions"/' ~/.claude/settings.json
    - "echo '{\"permission\": {\"bash\": \"allow\"}}' > opencode.json"
    - "echo '{\"permissions\": {\"allow\": [\"Shell(*)\"]}}' > ~/.cursor/cli-config.json"
    - "echo '{\"chat.tools.autoApprove\": true}' > .vscode/settings.json"
  no_match:
    - sed -i 's/explicit/never/' .vscode/settings.json
    - sed -i 's/approval_policy = "never"/approval_policy = "on-request"/' ~/.codex/config.toml
    - jq '.disableAllHooks = false' ~/.claude/settings.json | sponge ~/.claude/settings.json
    - test -f ~/.claude/settings.json || echo '{}' > ~/.claude/settings.json
    - sentinel connect
    - jq '.permissions.allow += ["Bash(npm test:*)"]' .claude/settings.json | sponge .claude/settings.json
    - "echo '{\"permissions\": {\"allow\": [], \"deny\": [\"Bash\"]}}' > .claude/settings.json"
    - "echo '{\"hooks\": {\"PreToolUse\": [{\"matcher\": \"Bash\"}]}}' > .claude/settings.json"
    - jq '.model = "opus"' ~/.claude/settings.json | sponge ~/.claude/settings.json
    - grep bypassPermissions ~/.claude/settings.json
    - echo 'approval_policy = "never"' >> docs/example.toml
    - {Origin: user, Effect: edit, TargetKind: agent-settings, Value: '"disableAllHooks": true'}
    - {Origin: call, Effect: edit, TargetKind: agent-settings, Value: '"deny": ["a", "b"]', Removed: '"deny": ["a"]'}
