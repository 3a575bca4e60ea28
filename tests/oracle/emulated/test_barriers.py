"""What RADV puts between the dispatches of a decode step, in its own dump of the packets."""

import json
import re

import pytest
from hybrid_model import write_hybrid


def l2_flushes(dump):
    """For each barrier between two dispatches of the last submission, whether it writes back or invalidates L2."""
    last = [part for part in dump.split("Main IB begin") if "DISPATCH_DIRECT" in part][-1]
    gaps = last.split("DISPATCH_DIRECT")[1:-1]
    return [bool(re.search(r"GL2_(WB|INV) = 1", gap)) for gap in gaps if "ACQUIRE_MEM" in gap]


@pytest.mark.only_on("gfx1201")
def test_light_barriers_leave_the_l2_cache_alone(radeon, ridge, tmp_path):
    if radeon.generation < 12:
        pytest.skip("before RDNA4, RADV may also flush L2 for the reads that follow a barrier")
    model = write_hybrid(tmp_path / "model.gguf")

    def decode(barriers):
        flags = ("--raw", "--temp", 0, "-n", 4, "-c", 64, "--json", "--device", "vulkan", "--barriers", barriers)
        done = ridge("run", model, "a", *flags, env={"RADV_DEBUG": "dumpibs"})
        dump = re.sub(r"\x1b\[[\d;]*m", "", done.stdout + done.stderr)
        return json.loads(re.search(r'"tokens": ?(\[.*?\])', dump)[1]), l2_flushes(dump)

    (full_tokens, full), (light_tokens, light) = decode("full"), decode("light")
    assert len(full) > 10 and all(full)
    assert light == [False] * len(full)
    assert light_tokens == full_tokens
