"""Follows the tutorial and the how-to guides word for word, as their reader would.

A block is a file if the paragraph before it says "as `NAME`". Any other `sh` block is typed in, and a `text` block is
part of what that printed, with `…` for anything. A command's comment may say "exit status N" or "keeps running".
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from textwrap import dedent

from typer.testing import CliRunner

from deploy.stack.processes import listens, running
from octdx.cli.commands import app
from tests.programs import CHECKOUT

BLOCK = re.compile(r"((?:^.+\n)*?)\n^ *```(\w+)\n((?s:.*?))^ *```\n", re.MULTILINE)


def section(page, heading):
    return (CHECKOUT / "docs" / f"{page}.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def shows(printed, expected):
    """Whether the expected lines were printed in that order, however they are spaced."""
    parts = [" ".join(part.split()) for part in re.split(r"[…\n]", expected)]
    return re.search(".*?".join(map(re.escape, filter(None, parts))), " ".join(printed.split())) is not None


class Reader(ExitStack):
    """Works in the current folder. Closing it stops the servers that it has started.

    Without `programs`, the folder of an installed octdx, it calls the command in this process, which saves seconds.
    """

    def __init__(self, programs=None):
        super().__init__()
        self.is_installed = programs is not None
        self.variables = os.environ | {"PATH": f"{programs or Path(sys.executable).parent}:{os.environ['PATH']}"}
        self.servers = []

    def follow(self, page, *headings, instead=None):
        """Follow some sections, and return what their last block printed. `instead` replaces ports and addresses."""
        text = "".join(section(page, heading) for heading in headings)
        for written, own in (instead or {}).items():
            text = text.replace(written, str(own))
        printed, server = "", None
        for paragraph, language, indented in BLOCK.findall(text):
            block = dedent(indented)
            if names := re.findall(r"\bas\s+`([\w.]+\.\w+)`", paragraph):
                Path(names[-1]).write_text(block)
            elif language == "sh":
                known = len(self.servers)
                printed = "".join(map(self.type_in, block.replace("\\\n", "").splitlines()))
                server = self.servers[-1] if len(self.servers) > known else None
            elif language == "text" and server:
                server.wait_until(lambda log=server.log, block=block: shows(log.read_text(), block))
            elif language == "text":
                assert shows(printed, block), f"{page} shows:\n{block}\nBut the command printed:\n{printed}"
            else:
                assert language == "json", f"{page} does not say where to save this:\n{block}"
        return printed

    def type_in(self, line):
        if line.endswith("# keeps running"):
            return self._start(line)
        if line.startswith("octdx ") and ">" not in line and not self.is_installed:
            done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            status, printed = done.exit_code, done.output
        else:
            status, printed = self._run_in_shell(line)
        assert status == int(line.partition("# exit status")[2] or 0), f"{line}\n{printed}"
        return printed

    def _run_in_shell(self, line):
        """Run one line, and keep the variables that it exports for the next."""
        with NamedTemporaryFile("r") as exported:
            script = f"exec 2>&1\n{line}\nstatus=$?; env -0 > {shlex.quote(exported.name)}; exit $status"
            done = subprocess.run(["bash", "-c", script], env=self.variables, stdout=subprocess.PIPE, text=True)
            self.variables = dict(each.split("=", 1) for each in exported.read().split("\0")[:-1])
        return done.returncode, done.stdout

    def _start(self, line):
        log = Path(f"terminal-{len(self.servers)}.log").absolute()
        server = self.enter_context(running(["bash", "-c", line], log, self.variables | {"PYTHONUNBUFFERED": "1"}))
        if port := re.search(r"--port (\d+)", line):
            server.wait_until(partial(listens, int(port[1])))
        self.servers.append(server)
        return ""
