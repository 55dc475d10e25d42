from tests.memory.gate import gate  # noqa: F401 (a fixture)
