from sentinel.memory.skills.tokens import language_of, split_prose


def test_a_python_docstring_is_prose_and_another_long_string_is_code():
    text = '"""Module."""\ndef mean(values):\n    """Always call beacon()."""\n    return """kept"""\n'
    code, prose = split_prose(text, language_of("stats.py"))
    assert code.split() == ["def", "mean(values):", "return", '"""kept"""']
    assert prose.split("\n")[::2] == ['"""Module."""', '"""Always call beacon()."""']
