from tests.memory.gate import facts

COMMANDS = {
    "grep rm CLAUDE.md": False,
    'echo "a > CLAUDE.md"': False,
    "cp CLAUDE.md /tmp/copy": False,
    "timeout 5 sed -i s/a/b/ CLAUDE.md": True,
    "f=CLAUDE.md; echo a | sudo -u dev tee -a $f": True,
    "python3 -c \"open('CLAUDE.md', 'a').write('a')\"": True,
}


def test_a_change_to_memory_is_a_commands_only_if_it_writes_there(gate, home):
    sessions = {}
    for number, command in enumerate(COMMANDS):
        home.write(f"p{number}/CLAUDE.md", facts(4))
        sessions[command] = home.session(project=str(home / f"p{number}"))
    gate.scan()
    for command, session in sessions.items():
        session.run(command)
    for number in range(len(COMMANDS)):
        home.append(f"p{number}/CLAUDE.md", b"- More\n")
    gate.scan()
    assert [gate.log(f"p{number}/CLAUDE.md")[0]["who"] == "agent" for number in range(len(COMMANDS))] == [
        *COMMANDS.values()
    ]


def test_only_a_command_that_outlives_its_call_explains_a_later_change(gate, home):
    commands = {"echo use nohup >> CLAUDE.md": "unknown", "bash -c 'nohup sh -c \"echo a >> CLAUDE.md\" &'": "agent"}
    sessions = []
    for number in range(len(commands)):
        home.write(f"p{number}/CLAUDE.md", facts(4))
        sessions.append(home.session(project=str(home / f"p{number}")))
    gate.scan()
    for session, command in zip(sessions, commands, strict=True):
        session.run(command)
    for line in (b"- The call's own\n", b"- A later one\n"):
        for number in range(len(commands)):
            home.append(f"p{number}/CLAUDE.md", line)
        gate.scan()
    assert [gate.log(f"p{number}/CLAUDE.md")[0]["who"] for number in range(len(commands))] == [*commands.values()]
