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
