"""Rule files for tests, and what they matched."""

from collections import Counter


def rule(selection, category="action"):
    return f"title: A rule\nlogsource:\n  category: {category}\ndetection:\n  it: {{{selection}}}\n  condition: it\n"


CURL = "name: curl\n" + rule("Program: curl")


def save(sentinel, name, content, settings=None):
    """Whole or not at all, since a daemon may be looking."""
    path = (settings or sentinel.scratch / "operator/.config/sentinel") / "rules" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_bytes(content if isinstance(content, bytes) else content.encode())
    return path.with_suffix(".new").replace(path)


def matches(sentinel):
    """Each rule's count, over all its findings."""
    counts = Counter()
    for finding in sentinel.findings(everything=True):
        if finding["kind"] == "rule-match":
            counts[finding["summary"].rpartition(" ")[2]] += finding["count"]
    return counts
