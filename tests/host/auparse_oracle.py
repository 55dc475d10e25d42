"""Prints each exec in a log as libauparse reads it. Runs under the system's Python, which has the binding."""

import json
import re
import sys

import auparse


def command_lines(path):
    parser = auparse.AuParser(auparse.AUSOURCE_FILE, path)
    parser.set_escape_mode(auparse.AUPARSE_ESC_RAW)
    while parser.parse_next_event():
        fields = {}
        more = parser.first_record()
        while more:
            if parser.get_type_name() in ("SYSCALL", "EXECVE"):
                fields.setdefault(parser.get_type_name(), []).extend(read_fields(parser))
            more = parser.next_record()
        if len(fields) == 2:
            argv = {}
            for name, value in fields["EXECVE"]:
                if match := re.fullmatch(r"a(\d+)(\[\d+\])?", name):
                    argv[match[1]] = argv.get(match[1], "") + value
            yield parser.get_timestamp().serial, int(dict(fields["SYSCALL"])["uid"]), list(argv.values())


def read_fields(parser):
    """Arguments as libauparse decodes them, and other fields as written."""
    decoded = parser.get_type_name() == "EXECVE"
    more = parser.first_field()
    while more:
        yield parser.get_field_name(), parser.interpret_field() if decoded else parser.get_field_str()
        more = parser.next_field()


if __name__ == "__main__":
    json.dump(list(command_lines(sys.argv[1])), sys.stdout)
