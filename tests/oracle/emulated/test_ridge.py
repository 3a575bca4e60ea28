"""Ridge's op tests, a real model and the server on each chip."""

import json
import subprocess

import pytest
from api_cases import EXPECTED_CALLS, SCRIPTS, TOOLS
from chips import CHIPS
from launch import ROOT
from serving import STRICT_XML, Server, user, write_reciter

ON_VULKAN = "*/vulkan:*EachType*/vulkan_*"
# Together with the models' tests, these reach every shader.
USUAL_SHARE = [
    "BlockOps.AWindowReaches*",
    "BlockOps.Convolutions*",
    "EncoderOps.Activates",
    "EncoderOps.AddsPositions*",
    "EncoderOps.AttendsWithRope",
    "EncoderOps.Clamps*",
    "EncoderOps.Merges*",
    "EncoderOps.Normalises*",
    "EncoderOps.TakesTheMean*",
    "EncoderOps.TurnsHeads*",
    "Experts.EveryKernel*",
    "ImageOps.AWindow*",
    "Offload.AMatvecForced*",
    "Ops.ProjectTakesRows*",
    "Ops.AddNorms*",
    "Ops.AttentionReadsBytes",
    "Ops.AttentionKeepsAWindow*",
    "MatrixOps.DeltaRule*",
    "Ops.Pick*",
    "RoundedAhead.GroupsOf*",
    "RoundedAhead.ByABlocks*",
    "RoundedAhead.ByTheDeltaRuleInParts*",
    "SmallSharedMemory.KeysAndValuesTakeTurns",
    "SmallSharedMemory.ScoresTakeATurn",
    "SparseOps.*SmallWorkingSet",
    "SparseOps.MixesNgrams*",
]


def test_ops(radeon, pytestconfig):
    names = ":".join(f"{name}/vulkan" for name in USUAL_SHARE)
    share = [f"--gtest_filter={names}", f"--share={list(CHIPS).index(radeon.gpu)}"]
    flags = [f"--gtest_filter={ON_VULKAN}"] if pytestconfig.option.all else share
    done = subprocess.run([ROOT / "build/test_ops", "--gtest_brief=1", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_real_model_writes_the_text_that_it_does_on_the_cpu(radeon, ridge, smol_q4_0):
    def tokens(*flags):
        command = ("run", smol_q4_0, "The capital of France is", "--raw", "--temp", 0, "-n", 4, "-c", 64, "--json")
        return json.loads(ridge(*command, *flags).stdout)["tokens"]

    assert tokens("--device", "vulkan") == tokens("--device", "cpu", "-t", 1)


def test_the_doctors_probes(radeon, ridge, monkeypatch):
    """They compute nothing that could be checked, and would take hours whole."""
    monkeypatch.setenv("RADEON_EMULATOR_WORK", "sample")
    assert json.loads(ridge("doctor", "--device", "vulkan", "--json").stdout)["ceilings"]["bytes_per_second"] > 0


@pytest.mark.only_on("gfx1201")
def test_the_server_answers_with_tool_calls(radeon, tmp_path):
    model = write_reciter(tmp_path / "reciter.gguf", SCRIPTS, STRICT_XML.read_text())
    with Server(model, "-c", 2048, "--no-tune", device="vulkan") as server:
        calls = server.chat([user("[calls]")], tools=TOOLS)["choices"][0]["message"]["tool_calls"]
        assert "RADV" in server.log()
    assert [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls] == EXPECTED_CALLS
