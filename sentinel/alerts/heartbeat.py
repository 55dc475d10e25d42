"""Tells a dead man's switch that Sentinel is at work, so that a service elsewhere notices when it no longer is."""

from contextlib import suppress
from pathlib import Path

_PROBLEM = "heartbeat-problem"
_SECONDS = 10


def send(url: str | None, folder: Path) -> list[str]:
    """Pings the URL. Returns any problem, and saves it for `problems`. The message never names the secret URL."""
    found = [f"The heartbeat could not be sent: {why}."] if url and (why := _request(url)) else []
    with suppress(OSError):  # the daemon logs it all the same
        if found:
            (folder / _PROBLEM).write_text(found[0])
        else:
            (folder / _PROBLEM).unlink()
    return found


def problems(folder: Path) -> list[str]:
    try:
        return [(folder / _PROBLEM).read_text(errors="replace")]
    except OSError:
        return []


def _request(url: str) -> str | None:
    import http.client
    import urllib.error
    import urllib.request

    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers={"User-Agent": "Sentinel"}), timeout=_SECONDS):
            return None
    except urllib.error.HTTPError as error:
        return f"the service answered {error.code}"
    except OSError as error:
        return str(getattr(getattr(error, "reason", error), "strerror", None) or "the service did not answer")
    except (ValueError, http.client.HTTPException):
        return "the URL, or the answer, is not valid HTTP"
