name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  service:
    runs-on: macos-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        level: [user, isolated]
    env:
      LEVEL: ${{ matrix.level }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6

      - name: Build
        run: |
          uv tool install --managed-python --python 3.13 .
          bin=$(uv tool dir --bin)
          echo "$bin" >> "$GITHUB_PATH"
          if [[ $LEVEL == isolated ]]; then
            echo "MANAGE=sudo $bin/sentinel"
            echo "OPTIONS=--isolated --no-connect"
            echo "HOOKS=/Library/Application Support/ClaudeCode/managed-settings.d/sentinel.json"
          else
            echo "MANAGE=$bin/sentinel"
            echo "OPTIONS=--no-connect"
            echo "HOOKS=$HOME/.claude/settings.json"
          fi >> "$GITHUB_ENV"
          mkdir -p ~/.claude/projects/-work ~/.codex/sessions

      - name: Install
        run: |
          # A runner cannot give eslogger Full Disk Access.
          echo 'sensor = "off"' > "$RUNNER_TEMP/config.toml"
          # shellcheck disable=SC2086
          $MANAGE install $OPTIONS --config "$RUNNER_TEMP/config.toml"
          (sentinel status --json || true) | jq -e '.running and .protection == env.LEVEL'

      - name: Connect
        run: |
          $MANAGE connect
          grep client.py "$HOOKS"

      - name: Cut a transcript that stays open
        run: |
          file=~/.claude/projects/-work/$(uuidgen | tr '[:upper:]' '[:lower:]').jsonl
          exec 3>> "$file"
          for word in first second; do
            echo '{"type": "user", "message": {"role": "user", "content": "'$word'"}}' >&3
            sleep 2
          done
          : > "$file"
          for _ in {1..30}; do
            (sentinel findings --json || true) | jq -se 'any(.kind == "transcript-truncated")' && break
            sleep 1
          done
          (sentinel findings --json || true) | jq -se 'any(.kind == "transcript-truncated")'
          sentinel restore "$(basename "$file" .jsonl)" --to "$RUNNER_TEMP/restored"
          grep -r second "$RUNNER_TEMP/restored"

      - name: Drill
        run: sentinel drill

      - name: Upgrade
        run: |
          before=$( (sentinel status --json || true) | jq -e .pid)
          echo "# A later version." >> sentinel/__init__.py
          uv tool install --managed-python --python 3.13 --reinstall .
          # shellcheck disable=SC2086
          $MANAGE install $OPTIONS
          (sentinel status --json || true) | jq -e --argjson before "$before" '.running and .pid != $before'
          sentinel drill
          $MANAGE verify

      - name: Show the logs
        if: failure()
        run: |
          sentinel status || true
          sudo tail -n 100 ~/Library/Logs/session-sentinel.log /var/log/session-sentinel.*.log || true

      - name: Uninstall
        run: |
          $MANAGE uninstall
          if { launchctl list; sudo launchctl list; } | grep session-sentinel; then exit 1; fi
          if grep -s client.py "$HOOKS"; then exit 1; fi
