from tests.investigate.conftest import incident, sentinel  # noqa: F401
from tests.ledger.conftest import filled, specimen, store, writer  # noqa: F401
