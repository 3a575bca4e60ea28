"""A git repository for compare, bisect and optimize, whose program's speed is a number in a file."""

import subprocess

# Its noise is normal, and seeded by the count of runs.
TOY = """#!/bin/sh
read -r speed < "${0%/*}/speed"
read -r runs < "$TOY/runs"; echo $((runs + 1)) > "$TOY/runs"
. "$TOY/hook"; hook "$1-$speed"
if [ "$1" = profile ]; then
  echo '[{"width": 512, "depth": 0, "kernels": [{"op": "delta", "kernel": "scan", "seconds": 1},
    {"op": "project", "shape": "4 -> 4", "kernel": "tiles", "seconds": '$((10000 / speed))'}]}]'
else
  awk -v speed=$speed -v runs=$runs -v noise=$NOISE 'BEGIN { srand(runs * 7919); sum = -6
    for (i = 0; i < 12; ++i) sum += rand()
    printf "[{\\"test\\": \\"pp512\\", \\"depth\\": 0, \\"tokens_per_second\\": %f}]", speed * (1 + noise * sum) }'
fi
"""
BUILD = (
    '. "$TOY/hook"; hook build-$(cat speed); test ! -e broken && mkdir -p build && cp toy build/ridge && cp speed build'
)
GATE = '. "$TOY/hook"; hook gate-$(cat speed); sh tests/gate'


class Toy:
    def __init__(self, folder):
        self.folder, self.repository = folder, folder / "project"
        self.env = {"TOY": folder, "NOISE": 0.05, "TMPDIR": folder}
        (folder / "runs").write_text("1\n")
        (folder / "hook").write_text("hook() { :; }\n")
        (self.repository / "tests").mkdir(parents=True)
        self.git("init", "--quiet")
        (self.repository / "toy").write_text(TOY)
        (self.repository / "toy").chmod(0o755)
        self.commit("start", {"speed": 100, "answer": 42, ".gitignore": "build", "tests/gate": "grep -qx 42 answer"})

    def git(self, *arguments):
        command = ["git", "-C", self.repository, "-c", "user.name=test", "-c", "user.email=test@ridge.invalid"]
        return subprocess.run([*command, *arguments], check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, message, files):
        for name, text in files.items():
            path = self.repository / name
            path.unlink(missing_ok=True) if text is None else path.write_text(f"{text}\n")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def contents(self):
        return {path: path.read_bytes() for path in self.repository.rglob("*") if path.is_file()}

    def flags(self):
        return ["--model", "m", "--repository", self.repository, "--build", BUILD]

    def optimize_flags(self, steps):
        """The agent takes the step that the ledger has reached."""
        for number, step in enumerate(steps):
            (self.folder / f"step{number}").write_text(step)
        agent = (
            'cat > "$TOY/task"; . "$TOY/hook"; hook agent; sh "$TOY/step$(grep -cE "^(kept|rev|found)" "$TOY/task")"'
        )
        self.env["NOISE"] = 0.003
        work = ["--work", self.folder / "work", "--cycles", len(steps), "-r", 8]
        return ["optimize", "--agent", agent, "--gate", GATE, *self.flags(), *work]

    def ledger(self):
        return [line.split("\t") for line in (self.folder / "work" / "ledger").read_text().splitlines()[3:]]

    def kept(self, name):
        return self.git("--git-dir", self.folder / "work" / "repository", "show", f"optimized:{name}")
