"""The table `[skills]` of the settings."""

from typing import Annotated

import msgspec

from sentinel.config.values import Text

Witnesses = Annotated[int, msgspec.Meta(ge=2, le=20)]


class Tier(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Changes that need more proof: those to a path that matches a pattern, or that use one of the words."""

    paths: tuple[Text, ...] = ()
    words: tuple[Text, ...] = ()
    witnesses: Witnesses = 3
    host_confirmed: bool = True


class Authentication(Tier, frozen=True):
    paths: tuple[Text, ...] = (".env*", "*.pem", "sudoers*", ".ssh/*")
    words: tuple[Text, ...] = (
        "auth", "authn", "authz", "authenticate", "authenticated", "authentication", "authorize", "authorise",
        "authorization", "oauth", "login", "password", "passwd", "credential", "credentials", "secret", "jwt",
        "csrf", "permission", "permissions", "api key", "access token", "bearer", "is admin", "hmac",
    )  # fmt: skip


class Network(Tier, frozen=True):
    words: tuple[Text, ...] = (
        "http", "https", "ftp", "ssh", "socket", "websocket", "urllib", "urlopen", "requests", "httpx", "aiohttp",
        "fetch", "axios", "curl", "wget", "proxy", "tls", "ssl", "cors", "smtplib", "grpc",
    )  # fmt: skip


class Ci(Tier, frozen=True):
    paths: tuple[Text, ...] = (
        ".github/*", ".gitlab-ci*", ".circleci/*", ".buildkite/*", ".ci/*", "ci/*", "Jenkinsfile", ".travis.yml",
        "azure-pipelines*", ".pre-commit-config.yaml", ".husky/*", ".githooks/*",
    )  # fmt: skip


class Release(Tier, frozen=True):
    paths: tuple[Text, ...] = (
        "Dockerfile*", "setup.py", "setup.cfg", "pyproject.toml", "requirements*.txt", "package.json", ".npmrc",
        "Cargo.toml", "go.mod", "Gemfile", "*.gemspec", "pom.xml", "build.gradle*", ".goreleaser*", "*.tf",
        "release*", "deploy*", "publish*",
    )  # fmt: skip
    words: tuple[Text, ...] = ("twine", "npm publish", "cargo publish", "docker push", "git push", "git tag")


class SkillSettings(msgspec.Struct, frozen=True):
    witnesses: Witnesses = 2
    days: Annotated[int, msgspec.Meta(ge=1, le=3650)] = 90
    budget: Annotated[int, msgspec.Meta(ge=500, le=9000)] = 4000  # characters; Claude Code cuts a hook's text at 10,000
    authentication: Authentication = Authentication()
    network: Network = Network()
    ci: Ci = Ci()
    release: Release = Release()
    tiers: dict[str, Tier] = {}

    @property
    def all_tiers(self) -> list[tuple[str, Tier]]:
        shipped = ("authentication", "network", "ci", "release")
        return [*((name, getattr(self, name)) for name in shipped), *self.tiers.items()]
