"""Ridge's op tests, a real model and the server on each chip."""

import json
import subprocess

import pytest
from api_cases import EXPECTED_CALLS, SCRIPTS, TOOLS
from chips import CHIPS
from launch import ROOT
from serving import STRICT_XML, Server, user, write_reciter

# Together with the models' tests, these reach every shader.
USUAL_SHARE = [
    "BlockOps.AWindowReaches*",
    "BlockOps.Convolutions*",
    "DividedWork.Outliers*RotatedType",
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
HIP_SHARE = [
    *(name for name in USUAL_SHARE if not name.startswith("Experts.")),
    "DraftOps.*",
    "Experts.MayBeScaled*",
    "Int4.IsExact*",
]


def run_op_tests(radeon, api, usual_share, everything):
    names = ":".join(f"{name}/{api}" for name in usual_share)
    share = [f"--gtest_filter={names}", f"--share={list(CHIPS).index(radeon.gpu)}"]
    flags = [f"--gtest_filter=*/{api}:*EachType*/{api}_*"] if everything else share
    done = subprocess.run([ROOT / "build/test_ops", "--gtest_brief=1", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_ops(radeon, pytestconfig):
    run_op_tests(radeon, "vulkan", USUAL_SHARE, pytestconfig.option.all)


def test_ops_on_hip(radeon, hip_log, pytestconfig):
    run_op_tests(radeon, "hip", HIP_SHARE, pytestconfig.option.all)


@pytest.fixture
def greedy(ridge, smol_q4_0):
    def tokens(*flags):
        command = ("run", smol_q4_0, "The capital of France is", "--raw", "--temp", 0, "-n", 4, "-c", 64, "--json")
        return json.loads(ridge(*command, *flags).stdout)["tokens"]

    return tokens


def test_a_real_model_writes_the_text_that_it_does_on_the_cpu(radeon, greedy):
    assert greedy("--device", "vulkan") == greedy("--device", "cpu", "-t", 1)


@pytest.mark.only_on("gfx1201")
def test_a_real_model_writes_that_text_on_hip_too(radeon, hip_log, greedy):
    assert greedy("--device", "hip") == greedy("--device", "cpu", "-t", 1)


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
