"""The real `ollama` command, as a client of Ridge and as a server with folders of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

from serving import wait_for


def environment(url, home):
    return {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}


def ollama(url, home, *arguments, status=0):
    """What the command prints, on both streams, when it talks to the server at `url`."""
    env = environment(url, home)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["ollama", *map(str, arguments)], env=env, text=True, timeout=300, **streams)
    assert done.returncode == status, done.stdout
    return re.sub(r"\x1b\[[?\d]*[A-Za-z]", "", done.stdout)  # it moves the cursor even without a terminal


class OllamaServer:
    """Keeps its store in HOME/.ollama/models, and listens on a free loopback port until the `with` block ends."""

    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        self.home, self.url = home, f"http://127.0.0.1:{address[1]}"
        # It would otherwise load llama.cpp's library of the same name, and crash.
        own_library = Path(shutil.which("ollama")).parents[1] / "lib" / "ollama" / "libggml-base.so"
        env = environment(self.url, home) | {"LD_PRELOAD": str(own_library)}
        with (home / "ollama.log").open("w") as log:
            self.process = subprocess.Popen(["ollama", "serve"], env=env, stdout=log, stderr=log)
        wait_for(lambda: "Listening on" in (home / "ollama.log").read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    def create(self, name, modelfile):
        (self.home / "Modelfile").write_text(modelfile)
        ollama(self.url, self.home, "create", name, "-f", self.home / "Modelfile")

    def prompt(self, request):
        """The text that Ollama makes of a request to /api/chat."""
        body = request | {"stream": False, "_debug_render_only": True, "options": {"num_thread": 1}}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/api/chat", json.dumps(body).encode(), timeout=300) as response:
            return json.load(response)["_debug_info"]["rendered_template"]
