"""ledger/ and verify/ can be read alone: they need little else, and nothing else reaches into them."""

import ast
import subprocess
import sys
from pathlib import Path

import sentinel

SOURCE = Path(sentinel.__file__).parent
PRIVATE = ("sentinel.ledger.database", "sentinel.verify.ledger", "sentinel.config.store.LEDGER_NAME")


def test_verifying_loads_no_parser_and_no_index_code():
    program = "import sys, sentinel.verify.store, sentinel.verify.bundle.summary"
    loaded = subprocess.check_output([sys.executable, "-c", f"{program}; print(*sys.modules)"], text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("sentinel.")}
    assert packages == {"verify", "ledger", "config", "system", "model"}
    assert not [name for name in loaded if name.startswith(("tree_sitter", "markdown_it", "sigma", "yaml"))]


def reaches_in(node):
    if isinstance(node, ast.ImportFrom):
        return any(f"{node.module}.{each.name}.".startswith(f"{name}.") for each in node.names for name in PRIVATE)
    if isinstance(node, ast.Attribute) and node.attr == "db":
        return ast.unparse(node.value).endswith(("ledger", "reader"))
    return False


def test_no_other_package_opens_the_ledger_or_runs_sql_on_it():
    others = [path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] not in ("ledger", "verify")]
    found = [
        (path, node.lineno) for path in others for node in ast.walk(ast.parse(path.read_text())) if reaches_in(node)
    ]
    assert len(others) > 100
    assert found == []
