"""The verdicts of tools/audit_radeons.py, on a real audit in which spills are planted."""

import json
import runpy

import pytest
from launch import ROOT

faults = runpy.run_path(str(ROOT / "tools/audit_radeons.py"))["faults"]


@pytest.mark.only_on("gfx1201")
def test_only_a_default_variant_that_spills_fails_the_audit(radeon, ridge):
    variants = {}
    for name in ("recurrent", "recurrent_w64"):
        done = ridge("audit", "--device", "vulkan", "--kernel", f"delta={name}", "--json")
        variants["delta", name] = json.loads(done.stdout)["kernels"]
    default, other = variants.values()
    assert faults(variants) == []
    other[0]["spills"] = 1
    assert faults(variants) == []
    default[-1]["spills"] = 1
    assert faults(variants) == ["the default delta=recurrent spills"]
