"""Tells a script that uses a login through its library from one that opens the file by itself.

A library is known by the files that a process reads as it loads it. Those reads are never sealed.
"""

import re

from msgspec.structs import replace

from sentinel.model.host import Access

# The eBPF program passes on a read if the file's name, or its folder's, begins like one of these.
FILES = ("credentials", "authclient", "token_cache", "@aws-sdk", "_duckdb", "duckdb")
FOLDERS = ("credential-provider", "msal-node", "pyarrow", "duckdb", "polars", "_polars", "deltalake", "tensorflow")

_READS_ANY_CLOUD = r"/(pyarrow|_?duckdb|_?polars|deltalake|tensorflow)[^/]*(/|$)"  # each with compiled code of its own
# For each kind of login, the libraries that use it.
_LIBRARIES = {
    re.compile(login): re.compile(library) if library else None
    for login, library in {
        r"/\.aws/": rf"/botocore/|aws-sdk|/minio/|{_READS_ANY_CLOUD}",
        r"/\.config/gcloud/": rf"/google/(auth|oauth2)/|google-?auth|/oauth2client/|{_READS_ANY_CLOUD}",
        r"/\.azure/": r"/msal(?!_token_cache)|/azure/",
        r"/gh/hosts\.yml$|git.credentials$|/(\.credentials|oauth_creds)\.json$": "",
    }.items()
}
_RUNS_SOURCE = re.compile(r"(python|node|nodejs|bun|deno|ruby)[\d.]*")  # a compiled program has its libraries within
_RUNS_BUNDLES = ("node", "bun", "deno")


class Libraries:
    """What one process has loaded since its exec."""

    __slots__ = ("_loaded", "complete", "reads_aws_config")

    def __init__(self) -> None:
        self.complete = True  # none of its reads were lost
        self.reads_aws_config = False
        self._loaded: set[re.Pattern[str]] = set()

    def noted(self, read: Access) -> Access:
        """Takes in a read. If it is of a login, returns it with `library` set as far as that is known."""
        program, path = read.exe.rpartition("/")[2], read.alias or read.target
        for login, library in _LIBRARIES.items():
            if library and library.search(read.target):
                self._loaded.add(login)
            elif login.search(path) and login in self._loaded:
                return replace(read, library=True)
            elif login.search(path) and self.complete and _RUNS_SOURCE.fullmatch(program):
                may_be_bundle = self.reads_aws_config and "/.aws/" in path and program.startswith(_RUNS_BUNDLES)
                return read if may_be_bundle else replace(read, library=False)
        return read


def is_of_aws_config(access: Access) -> bool:
    """A bundled library has no files to know it by, but it opens this one at the same time as the login."""
    return access.action == "read" and (access.alias or access.target).endswith("/.aws/config")
