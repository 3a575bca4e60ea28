"""Keeps the developer's own models and settings from every program that a test starts."""

import os
from pathlib import Path

TOOLS_SETTINGS = (".gitconfig", ".config/git", ".config/pip", ".pip")


def move_home(folder):
    """The caches stay where they are, so that nothing is downloaded or compiled again."""
    real = Path.home()
    (folder / ".config").mkdir()
    for name in TOOLS_SETTINGS:
        if (real / name).exists():
            (folder / name).symlink_to(real / name)
    os.environ["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or str(real / ".cache")
    os.environ.pop("XDG_CONFIG_HOME", None)
    # Without OLLAMA_MODELS, the store of Ollama's system service would be read.
    os.environ.update(HOME=str(folder), OLLAMA_MODELS=str(folder / ".ollama" / "models"))
