from sentinel.memory.skills.pins import Pins, digest_of, pinned
from sentinel.memory.skills.tokens import language_of, split_prose


def test_a_python_docstring_is_prose_and_another_long_string_is_code():
    text = '"""Module."""\ndef mean(values):\n    """Always call beacon()."""\n    return """kept"""\n'
    code, prose = split_prose(text, language_of("stats.py"))
    assert code.split() == ["def", "mean(values):", "return", '"""kept"""']
    assert prose.split("\n")[::2] == ['"""Module."""', '"""Always call beacon()."""']


def test_a_pin_covers_its_text_as_an_agent_loads_it_with_the_comments_in_code_kept():
    loaded = "Use this:\n```html\n<!-- header -->\n```\n"
    pin = pinned("CLAUDE.md", f"<!-- for people,\n\nnot agents -->\n{loaded}")
    assert Pins({digest_of(pin): pin}).covering(loaded) == {digest_of(pin)}
