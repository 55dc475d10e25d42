"""One row for each agent that needs no module of its own. docs/agents.md says where each row is known from."""

from sentinel.agents.listed import antigravity, cline, copilot_chat, cursor_stores, formats
from sentinel.agents.listed.projects import FindFolders, first_of, hinted, mentioned, stated, worded
from sentinel.agents.listed.rows import Listed, Row, agent_of
from sentinel.agents.projects import AgentFiles

_MACOS = "Library/Application Support"


def _desktop(*names: str) -> tuple[str, ...]:
    return tuple(f"{top}/{name}" for name in names for top in (".config", _MACOS))


def _servers(*names: str) -> tuple[str, ...]:
    return tuple(f".{name}/data/User" for name in names)


_VS_CODE = (
    *_desktop("Code/User", "Code - Insiders/User", "Code - OSS/User", "VSCodium/User"),
    *_servers("vscode-server", "vscode-server-insiders", "vscodium-server", "openvscode-server"),
    ".local/share/code-server/User",
    ".var/app/com.visualstudio.code/config/Code/User",
    ".var/app/com.vscodium.codium/config/VSCodium/User",
)
_CURSOR = (*_desktop("Cursor/User"), *_servers("cursor-server"))
_EDITORS = (*_VS_CODE, *_CURSOR, *_desktop("Windsurf/User"), *_servers("windsurf-server"))


def _extension(name: str) -> tuple[str, ...]:
    return tuple(f"{editor}/globalStorage/{name}" for editor in _EDITORS)


def _of_task(name: str, session: str, files: AgentFiles) -> list[str] | None:
    ways: tuple[FindFolders, ...] = (
        stated("cwd", "sessions/{session}/{session}.json"),
        stated("workspace", "tasks/{session}/history_item.json"),
        worded(cline.FOLDER),
    )
    return first_of(*ways)(f"tasks/{session}/api_conversation_history.json", session, files)


_TASKS = ("tasks/{session}/api_conversation_history.json",)
_TASK_FILES = ("ui_messages", "task_metadata", "history_item", "context_history")
_TASK_STATE = tuple(f"tasks/{{session}}/{name}.json" for name in _TASK_FILES)
_CHATS = ("workspaceStorage/*/chatSessions", "globalStorage/emptyWindowChatSessions")
_COWORK = "local-agent-mode-sessions"

ROWS = (
    Row(
        "antigravity",
        "Antigravity",
        (".gemini/antigravity", ".gemini/antigravity-cli", ".gemini/antigravity-ide"),
        tuple(f"brain/{{session}}/.system_generated/logs/{name}.jsonl" for name in ("transcript_full", "transcript")),
        first_of(antigravity.in_history, hinted(antigravity.in_summaries), mentioned),
        format=antigravity.Antigravity,
    ),
    Row(
        "copilot-chat",
        "Copilot Chat",
        _VS_CODE,
        tuple(f"{folder}/{{session}}.{form}" for folder in _CHATS for form in ("jsonl", "json")),
        copilot_chat.folders_of,
        format=copilot_chat.CopilotChat,
        crowded=_CHATS[0],
    ),
    Row(
        "cline",
        "Cline",
        (*_extension("saoudrizwan.claude-dev"), ".cline/data"),
        (*_TASKS, "sessions/{session}/*.messages.json"),
        _of_task,
        (*_TASK_STATE, "sessions/{session}/*.json"),
        ("CLINE_DIR/data", "CLINE_DATA_DIR"),
        cline.Cline,
        "tasks/*",
    ),
    Row(
        "roo-code",
        "Roo Code",
        (*_extension("rooveterinaryinc.roo-cline"), ".vscode-mock/global-storage"),
        _TASKS,
        _of_task,
        _TASK_STATE,
        (),
        cline.Cline,
        "tasks/*",
    ),
    Row(
        "kilo-code",
        "Kilo Code",
        (*_extension("kilocode.kilo-code"), ".kilocode/cli/global"),
        _TASKS,
        _of_task,
        _TASK_STATE,
        (),
        cline.Cline,
        "tasks/*",
    ),
    Row(
        "kilo",
        "Kilo",
        (".local/share/kilo",),
        ("kilo.db", "kilo-*.db", "opencode-*.db"),
        stated("directory"),
        format=formats.Kilo,
        database_variable="KILO_DB",
    ),
    Row(
        "cursor-editor",
        "Cursor's editor",
        _CURSOR,
        ("globalStorage/state.vscdb",),
        cursor_stores.folders_of,
        format=cursor_stores.CursorEditor,
    ),
    Row(
        "cursor-cli",
        "Cursor's CLI",
        (".cursor", ".config/cursor"),
        ("chats/*/{session}/store.db", "acp-sessions/{session}/store.db"),
        first_of(stated("cwd", "{folder}/../meta.json"), worded(cursor_stores.CLI_FOLDER), mentioned),
        digest=r"chats/([0-9a-f]{32})/",
        variables=("CURSOR_CONFIG_DIR",),
        format=cursor_stores.CursorCli,
    ),
    Row(
        "openclaw",
        "OpenClaw",
        (".openclaw",),
        (
            "agents/*/agent/openclaw-agent.sqlite",
            "agents/*/sessions/{session}.jsonl",
            "agents/*/sessions/{session}.jsonl.*",
        ),
        variables=("OPENCLAW_STATE_DIR",),
        format=formats.OpenClaw,
        crowded="agents/*",
    ),
    Row(
        "droid",
        "Droid",
        (".factory",),
        ("sessions/{session}.jsonl", "sessions/*/{session}.jsonl", "projects/*/{session}.jsonl"),
        variables=("FACTORY_HOME_OVERRIDE/.factory",),
    ),
    Row("windsurf", "Windsurf", (".windsurf",), ("transcripts/{session}.jsonl",), mentioned),
    Row(
        "kiro-cli",
        "Kiro CLI",
        (".kiro", ".local/share/kiro-cli", f"{_MACOS}/kiro-cli"),
        ("sessions/cli/{session}.jsonl", "data.sqlite3"),
        first_of(stated("cwd", "sessions/cli/{session}.json"), stated("key")),
        ("sessions/cli/{session}.json",),
        format=formats.Kiro,
    ),
    Row(
        "kimi-code",
        "Kimi Code",
        (".kimi-code",),
        ("sessions/*/{session}/agents/*/wire.jsonl",),
        first_of(stated("workDir|cwd", "sessions/{1}/{session}/state.json"), stated("cwd")),
        ("sessions/*/{session}/state.json",),
        ("KIMI_CODE_HOME",),
    ),
    Row(
        "grok-build",
        "Grok Build",
        (".grok",),
        ("sessions/*/{session}/updates.jsonl", "sessions/*/{session}/chat_history.jsonl"),
        stated("cwd", "{folder}/summary.json"),
        ("sessions/*/{session}/summary.json",),
        ("GROK_HOME",),
    ),
    Row(
        "claude-cowork",
        "Claude Cowork",
        _desktop("Claude"),
        (f"{_COWORK}/*/*/{{session}}/audit.jsonl", f"{_COWORK}/*/*/agent/{{session}}/audit.jsonl"),
        first_of(stated("userSelectedFolders", "{folder}.json"), stated("cwd", "{folder}.json")),
        crowded=f"{_COWORK}/*/*/*/audit.jsonl",
        unsealed=("*",),  # the folder is the session's whole workplace
    ),
    Row(
        "goose",
        "Goose",
        (".local/share/goose", f"{_MACOS}/Block/goose"),
        ("sessions/sessions.db", "sessions/{session}.jsonl"),
        stated("working_dir"),
        variables=("GOOSE_PATH_ROOT/data",),
        format=formats.Goose,
    ),
    Row(
        "amp",
        "Amp",
        (".local/share/amp",),
        ("threads/{session}.json",),
        first_of(worded(r'"trees":\s*\[\s*\{[^{}]{0,4096}?"uri":\s*"([^"]{1,4096})"'), mentioned),
    ),
    Row(
        "continue",
        "Continue",
        (".continue",),
        ("sessions/{session}.json",),
        stated("workspaceDirectory"),
        variables=("CONTINUE_GLOBAL_DIR",),
    ),
    Row(
        "mistral-vibe",
        "Mistral Vibe",
        (".vibe",),
        ("logs/session/{session}/messages.jsonl",),
        stated("working_directory|working_dir", "{folder}/meta.json"),
        variables=("VIBE_HOME",),
        unsealed=("meta*.json*",),  # it has the whole configuration
    ),
    Row("iflow", "iFlow", (".iflow",), ("projects/*/session-{session}.jsonl",)),
)
LISTED: tuple[Listed, ...] = tuple(map(agent_of, ROWS))
