"""A Windows machine of the tests' own, under Wine, with the zip file unpacked on it."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

from hub_user import without_hub_settings
from program import ROOT, Ridge
from serving import Server

UNSET = ("OLLAMA_MODELS", "XDG_CACHE_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Windows(Ridge):
    """Runs ridge.exe, and gives it each Path as Windows spells it. `scratch` is drive D:."""

    def __init__(self, scratch):
        super().__init__(scratch, scratch / "bin" / "ridge")
        shared, self.prefix = Path(os.environ["WINEPREFIX"]), scratch / "prefix"
        self.wine = os.environ["RIDGE_WINE"]
        self.env = os.environ | {"WINEPREFIX": str(self.prefix)}

        # The registry and the user's files are its own. Windows's are too large to copy.
        shutil.copytree(shared, self.prefix, symlinks=True, ignore=shutil.ignore_patterns("drive_c", "dosdevices"))
        for folder in (self.prefix / "drive_c", self.prefix / "dosdevices", self.path.parent):
            folder.mkdir()
        (self.prefix / "drive_c" / "windows").symlink_to(shared / "drive_c" / "windows")
        self.drives = {"C:": self.prefix / "drive_c", "D:": scratch, "Z:": Path("/")}
        for letter, folder in self.drives.items():
            (self.prefix / "dosdevices" / letter.lower()).symlink_to(folder)

        # Wine's services would otherwise start with each program, and hold its pipes open.
        quiet = {"env": self.env, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "check": True}
        subprocess.run(["wineserver", "--persistent"], stderr=subprocess.DEVNULL, **quiet)
        subprocess.run([self.wine, "cmd", "/c", "exit"], stderr=subprocess.DEVNULL, **quiet)
        profile, temporary = self.command("cmd", "/c", "echo %USERPROFILE%&echo %TEMP%").splitlines()
        self.profile = self.on_host(profile)
        self.on_host(temporary).mkdir(parents=True, exist_ok=True)

        [archive] = (ROOT / "build" / "windows").glob("ridge-*.zip")
        zipfile.ZipFile(archive).extractall(scratch / "Мои программы")
        [self.program] = scratch.glob("Мои программы/*/ridge.exe")
        words = shlex.join(["env", f"WINEPREFIX={self.prefix}", self.wine, self.spelt(self.program)])
        self.path.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        self.path.chmod(0o755)

    def shut_down(self):
        subprocess.run(["wineserver", "--kill"], env=self.env, check=True)

    def spelt(self, value):
        if not isinstance(value, Path):
            return value
        letter = next(letter for letter, folder in self.drives.items() if value.is_relative_to(folder))
        return "\\".join([letter, *value.relative_to(self.drives[letter]).parts])

    def on_host(self, printed):
        letter, *steps = printed.strip().split("\\")
        return self.drives[letter].joinpath(*steps)

    def command(self, *words):
        """What one of Windows's own programs prints."""
        return subprocess.run([self.wine, *words], env=self.env, capture_output=True, text=True, check=True).stdout

    @contextlib.contextmanager
    def registry(self, key, **values):
        """Sets values for a while, each as (type, text)."""
        for name, (kind, text) in values.items():
            self.command("reg", "add", key, "/f", "/v", name, "/t", kind, "/d", text)
        try:
            yield
        finally:
            for name in values:
                self.command("reg", "delete", key, "/f", "/v", name)

    def variables(self, changes):
        """As a user has them who has set only `changes`. HOME stays Wine's own business."""
        fresh = without_hub_settings() | dict.fromkeys(UNSET)
        return {name: self.spelt(value) for name, value in (fresh | (changes or {})).items() if name != "HOME"}

    def __call__(self, *arguments, env=None, **options):
        return super().__call__(*map(self.spelt, arguments), env=self.variables(env), **options)

    @contextlib.contextmanager
    def serve(self, *arguments, env=None):
        """A server, which Ctrl-C ends unless it has been killed."""
        variables = {
            name: str(value) for name, value in (os.environ | self.variables(env)).items() if value is not None
        }
        with Server(None, *map(self.spelt, arguments), program=self.path, env=variables) as server:
            yield server
            if server.process.returncode is None:
                server.process.send_signal(signal.SIGINT)
                assert server.process.wait(60) == 130, server.log()
