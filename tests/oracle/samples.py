"""Names the samples that a released Ridge wrote, and writes those that are missing.

Usage: ./dev python tests/oracle/samples.py RELEASED_BINARY
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from program import ROOT, Ridge
from saved_state import Conversation
from toy_project import Toy

STATES = ROOT / "tests" / "samples" / "saved-state-1"
LEDGER = ROOT / "tests" / "samples" / "ledger-1"
CONVERSATIONS = [
    conversation
    for device in ("cpu", "vulkan")
    for conversation in (
        Conversation("hybrid", "f16", device),
        Conversation("hybrid", "q8", device),
        Conversation("windowed", "f16", device, length=136),  # once round the ring
        *(Conversation("windowed", kv, device) for kv in ("q8", "asym4", "asym3", "asym2")),
    )
]
# What the agent does in each cycle of `ridge optimize`.
STEPS = ["echo 120 > speed; echo Tile better", "echo 90 > speed; echo Tile worse", "echo 1 > base; echo FOUNDATION ½"]


def device_name(ridge, folder, conversation):
    report = ridge("inspect", folder / f"{conversation.model}.gguf", "--device", conversation.device, "--json")
    return json.loads(report.stdout)["device"]


def save_state(ridge, folder, conversation):
    """The state folder that holds the conversation's first turn."""
    with conversation.serve(folder, folder / "saved", program=ridge.path) as server:
        conversation.first_turn(server)
    return folder / "saved"


def write_state_sample(ridge, folder, conversation):
    saved = save_state(ridge, folder, conversation)
    (saved / "device").write_text(device_name(ridge, folder, conversation))
    with tarfile.open(STATES / f"{conversation}.tar.xz", "x:xz") as archive:
        for path in sorted([saved / "device", *saved.glob("*.ridge-state")]):
            archive.add(path, path.name)


def write_ledger_sample(ridge, folder):
    toy = Toy(folder)
    ridge(*toy.optimize_flags(STEPS), env=toy.env)
    LEDGER.mkdir()
    shutil.copy(folder / "work" / "ledger", LEDGER)
    toy.git("--git-dir", folder / "work" / "repository", "bundle", "create", LEDGER / "repository.bundle", "optimized")


def main(binary):
    STATES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        ridge = Ridge(Path(scratch), Path(binary))
        for conversation in CONVERSATIONS:
            if not (STATES / f"{conversation}.tar.xz").exists():
                write_state_sample(ridge, Path(tempfile.mkdtemp(dir=scratch)), conversation)
        if not LEDGER.exists():
            write_ledger_sample(ridge, ridge.scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
