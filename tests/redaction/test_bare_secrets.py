from tests.cli.in_process import InProcess

SECRET = "k8Wq2mZp7Lx4"


def test_lists_redact_a_secret_that_only_a_tools_output_names(scratch, home):
    sentinel, session = InProcess(scratch, home), home.session()
    session.run("./configure", f"DB_PASSWORD={SECRET}")
    session.run(f"deploy {SECRET}; rm -rf ~/.claude/projects")
    (finding,) = sentinel.scan()
    assert SECRET not in repr(finding) and SECRET in sentinel("findings", "--json", "--no-redact").stdout
    for command in (["findings"], ["findings", finding["id"]], ["incidents"]):
        printed = sentinel(*command, "--json").stdout
        assert "deploy [redacted]" in printed and SECRET not in printed
