"""Runs the code on a page of the manual, as its reader would."""

import os
import re
import sys

from programs import ROOT, Job, free_port

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
END = "-- the end of a block --\n"


def shell(commands, folder):
    """Its torchrun is the real one, bound to loopback."""
    launcher = f"{sys.executable} {ROOT}/tests/programs/loopback_torchrun.py"
    commands = re.sub("torchrun --nproc-per-node", lambda _: f"{launcher} {free_port()}", commands)
    commands = commands.replace(" examples/", f" {ROOT}/examples/")
    env = {
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return Job("bash", "-ec", commands, cwd=folder, env=env).finish().out


def outputs(page, folder):
    """For each block of output: what the page shows, and what the code before it prints.

    Python whose first line names a file is saved, and the rest runs last, as one program.
    """
    shown, printed, program = {}, {}, {}
    for number, (kind, code) in enumerate(BLOCK.findall(page)):
        if kind == "text":
            shown.setdefault(max([*printed, *program]), code)  # A second one is of C++ alone.
        elif kind == "sh":
            printed[number] = shell(code, folder)
        elif name := re.match(r"# (\w+\.py)\n", code):
            (folder / name[1]).write_text(code)
        elif kind == "python":
            program[number] = code
    (folder / "page.py").write_text(f"print(end={END!r})\n".join(program.values()))
    printed |= zip(program, shell("python page.py", folder).split(END), strict=bool(program))
    return [(text, printed[number]) for number, text in shown.items()]
