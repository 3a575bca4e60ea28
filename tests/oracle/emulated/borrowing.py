"""Which of the parent folder's tests also run on other GPUs than lavapipe, and how their commands change there."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
# Patterns for the tests of the usual share, and one for those that --all runs.
BORROWED = {
    "test_accuracy_gate.py": (
        [r"test_synthetic_model\[(?=.*loud).*exact-vulkan-512"],
        r"synthetic.*vulkan|every_way.*vulkan",
    ),
    "test_agent_models.py": ([], r"on_vulkan|stay_in_ram"),
    "test_block_drafters.py": ([r"test_vulkan_matches.*dspark defaults"], r"test_vulkan_matches"),
    "test_experts.py": (
        [r"with_offloaded_experts\[.*cache-512-fast"],
        r"test_the_gate.*vulkan|with_offloaded_experts",
    ),
    "test_gemma.py": ([r"on_vulkan\[.*gemma4-experts-gguf-150"], r"on_vulkan"),
    "test_gpt_oss.py": ([], r"on_vulkan|stay_in_ram|the_gate.*vulkan"),
    "test_flash_next.py": (
        [r"test_tiny_model_matches_transformers\[.*folder-flags5", r"test_drafts_leave_greedy_text_alone\[.*place1"],
        r"test_tiny_model_matches_transformers|test_the_head_matches|test_drafts_leave",
    ),
    "test_seeing_models.py": ([r"test_the_default_kernels\[folder.*qwen3_5\b"], r"test_the_default_kernels|a_part_on"),
    "test_several_gpus.py": (
        [r"test_drafts_leave_greedy_text_alone\[.*mtp"],
        r"every_architecture|the_gate|drafts_leave|saved_state|streams_that_pause|cpu_may_have",
    ),
    "test_speculation.py": ([r"test_the_head_matches_numpy\[.*vulkan"], r"vulkan"),
    "test_towers.py": (
        [r"test_the_default_kernels\[.*qwen3_5-folder"],
        r"test_the_default_kernels|published_widths.*vulkan",
    ),
}
# The same for HIP. In its usual share, a pattern also names the chip.
BORROWED_FOR_HIP = {
    "test_accuracy_gate.py": (
        [r"test_synthetic_model\[(?=.*loud)(?=.*gfx1[01][03]0).*fast-vulkan-512"],
        r"synthetic.*vulkan|every_way.*vulkan",
    ),
    "test_agent_models.py": ([], r"on_vulkan|stay_in_ram"),
    "test_architectures.py": ([], r"(tiny_model|unequal_sizes).*vulkan"),
    "test_block_drafters.py": ([], r"test_vulkan_matches"),
    "test_embedding_models.py": ([], r"vulkan"),
    "test_experts.py": (
        [r"with_offloaded_experts\[(?=.*gfx1201).*cache-512-fast"],
        r"test_the_gate.*vulkan|with_offloaded_experts",
    ),
    "test_gemma.py": ([r"on_vulkan\[(?=.*gfx1151).*gemma4-experts-gguf-150"], r"on_vulkan"),
    "test_gpt_oss.py": ([], r"on_vulkan|stay_in_ram|the_gate.*vulkan"),
    "test_flash_next.py": (
        [r"test_tiny_model_matches_transformers\[(?=.*gfx1201).*folder-flags5"],
        r"test_tiny_model_matches_transformers.*flags([3-9]|10)|test_the_head_matches.*flags2|test_drafts_leave.*place1",
    ),
    "test_hfq.py": ([], r"vulkan"),
    "test_kv_modes.py": ([], r"test_attention_errs.*vulkan"),
    "test_seeing_models.py": ([], r"test_the_default_kernels"),
    "test_speculation.py": ([], r"test_the_head_matches_numpy.*vulkan"),
    "test_towers.py": ([], r"test_the_default_kernels"),
}


def skip_tuning(request, monkeypatch):
    """Ridge would tune for each model. On the emulator it would also cut its work short for fear of a reset."""
    if "ridge" not in request.fixturenames:
        return
    runner = type(request.getfixturevalue("ridge"))
    call = runner.__call__

    def untuned(ridge, command, *arguments, **options):
        runs_model = command in ("eval", "run") and ("vulkan" in arguments or "hip" in arguments)
        return call(ridge, command, *arguments, *["--no-tune", "--submit-ms", 10000] * runs_model, **options)

    monkeypatch.setattr(runner, "__call__", untuned)


def through_hip(command, keeps_variants):
    """The tests name Vulkan's variants only to save a software driver time."""
    words = [re.sub(r"^vulkan(?=$|:)", "hip", str(word)) for word in command]
    while "--kernel" in words and not keeps_variants:
        del words[words.index("--kernel") : words.index("--kernel") + 2]
    return words


def start_through_hip(request, monkeypatch):
    start = subprocess.Popen.__init__

    def start_changed(process, command, *arguments, **options):
        if isinstance(command, list) and Path(command[0]).parent == ROOT / "build":
            command = through_hip(command, keeps_variants="every_way" in request.node.name)
        start(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_changed)
