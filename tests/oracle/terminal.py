"""Runs a program as a user at a terminal does."""

import os
import pty
import re
import select
import subprocess
import sys
import time


class Terminal:
    """A program on a pseudo-terminal of its own, so that typing Ctrl-C sends the signal."""

    TAKE_TERMINAL = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"

    def __init__(self, *command, piped_errors=False):
        self.keyboard, screen = pty.openpty()
        command = [sys.executable, "-c", self.TAKE_TERMINAL, *map(str, command)]
        streams = {"stdin": screen, "stdout": screen, "stderr": subprocess.PIPE if piped_errors else screen}
        self.process = subprocess.Popen(command, start_new_session=True, env=os.environ | {"TERM": "xterm"}, **streams)
        self.sources = [self.keyboard, *([self.process.stderr.fileno()] if piped_errors else [])]
        os.close(screen)
        self.unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self.keyboard)

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def paste(self, text):
        """As a terminal does in bracketed paste mode."""
        self.type("\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~")

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            ready = select.select(self.sources, [], [], 60)[0]
            assert ready, self.unread[-500:]
            self.unread += os.read(ready[0], 1 << 16).decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found

    def await_prompt(self):
        """Until the program sleeps in its read: a signal that came sooner would not end the read."""
        self.expect("> ")
        with open(f"/proc/{self.process.pid}/stat") as status:
            while os.pread(status.fileno(), 200, 0).split()[2] != b"S":
                time.sleep(0.01)
