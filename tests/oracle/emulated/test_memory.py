"""Ridge's use of memory and its words about the driver, on emulated machines of real sizes."""

import json
import math
import os
import re
import time

import gguf
import numpy as np
import pytest
from chips import CHIPS, GIB, MIB
from launch import Run, on_radeon
from machine import PCI_ADDRESS, Memory, write_machine
from many_models import ManyModels
from real_ollama import ollama
from serving import LETTER_OF, STRICT_XML, Server, wait_for, write_reciter

ON_GPU = ("--no-tune", "--spec", "off")
LOOK_SECONDS = 10


class Machine:
    """Every program that the test starts from now on runs on it."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch

    def start(self, gpu, mesa="newest", work="none", **sizes):
        write_machine(self.folder, CHIPS[gpu], Memory(**sizes))
        _, environment = on_radeon(Run(gpu, self.folder, mesa, work), ["true"])
        for name in os.environ.keys() - environment.keys():
            self.monkeypatch.delenv(name)
        for name, value in environment.items():
            self.monkeypatch.setenv(name, value)

    def figure(self, pattern, key):
        """In bytes, summed over the files that match."""
        texts = [file.read_text() for file in self.folder.glob(pattern)]
        assert texts
        return sum(int(re.search(rf"{key}:\s*(\d+)", text)[1]) for text in texts) * 1024

    def displaced(self):
        return self.figure("clients/*", "amd-requested-vram") - self.figure("clients/*", "drm-memory-vram")

    def has_slept(self):
        return int((self.folder / "sys/bus/pci/devices" / PCI_ADDRESS / "power/runtime_suspended_time").read_text()) > 0


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path / "machine", monkeypatch)


def write_hollow(path, layers, width=4096, experts=0):
    """A Qwen3 in Q4_0 whose weights are all 0, in a file that is nearly all hole."""
    architecture = "qwen3moe" if experts else "qwen3"
    tokens = [*LETTER_OF.values(), "~~"]
    hidden = 512 if experts else 3 * width
    writer = gguf.GGUFWriter(path, architecture)
    keys = {"block_count": layers, "context_length": 1 << 20, "embedding_length": width, "feed_forward_length": hidden}
    keys |= {"attention.head_count": width // 128, "attention.head_count_kv": width // 512}
    keys |= {"attention.key_length": 128, "attention.value_length": 128}
    if experts:
        keys |= {"expert_count": experts, "expert_used_count": 8, "expert_feed_forward_length": hidden}
    for key, value in keys.items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_merges(["~ ~"])

    floats = {"attn_norm": [width], "ffn_norm": [width], "attn_q_norm": [128], "attn_k_norm": [128]}
    floats |= {"ffn_gate_inp": [experts, width]} if experts else {}
    matrices = {"attn_q": [width, width], "attn_output": [width, width]}
    matrices |= {"attn_k": [width // 4, width], "attn_v": [width // 4, width]}
    for part, shape in {"gate": [hidden, width], "up": [hidden, width], "down": [width, hidden]}.items():
        matrices |= {f"ffn_{part}_exps": [experts, *shape]} if experts else {f"ffn_{part}": shape}
    tensors = [("token_embd", [len(tokens), width], True), ("output_norm", [width], False)]
    for layer in range(layers):
        tensors += [(f"blk.{layer}.{name}", shape, name in matrices) for name, shape in (floats | matrices).items()]
    total = 0
    for name, shape, quantised in tensors:
        size = math.prod(shape) // 32 * 18 if quantised else math.prod(shape) * 4
        kind = gguf.GGMLQuantizationType.Q4_0 if quantised else None
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.float32), size, kind)
        total += size + 32
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + total)
    return path


@pytest.mark.parametrize("mesa", ["newest", "25.0"])
def test_a_full_card_yields_two_gibibytes_to_another_program(machine, ridge, tmp_path, mesa):
    model = write_hollow(tmp_path / "dense.gguf", layers=12)
    machine.start("gfx1100", mesa, vram=24 * GIB)
    with Server(model, *ON_GPU, "--prefill", 256, device="vulkan") as server:
        assert machine.figure("clients/*", "drm-memory-vram") > 23 * GIB
        assert (machine.figure("peaks", "created-for-vram-only") > 23 * GIB) == (mesa == "newest")
        (machine.folder / "other_vram").write_text(str(2 * GIB))
        assert "evicted" in [finding["id"] for finding in json.loads(ridge("doctor", "--json").stdout)["findings"]]

        server.json("/v1/completions", {"prompt": "Hello", "max_tokens": 2})
        wait_for(lambda: "/v1/completions" in server.log())
        assert re.search(r"the driver has moved 1\.\d GiB of the model out of VRAM", server.log()), server.log()
        assert "the model is back in VRAM, without 2." in server.log(), server.log()
        assert machine.displaced() <= 64 * MIB


def test_models_share_a_card_and_give_it_back(machine, tmp_path):
    first, second = (write_hollow(tmp_path / f"{name}.gguf", layers=4) for name in ("first", "second"))
    machine.start("gfx1100", vram=2 * GIB)
    flags = (*ON_GPU, "-c", 4096, "--cache-vram", 0, "--prefill", 256)

    def held():
        return machine.figure("clients/*", "drm-memory-vram") + machine.figure("clients/*", "drm-memory-gtt")

    with ManyModels(first, second, *flags, device="vulkan") as server:
        alone = server.size_of("first")
        assert held() >= alone
        server.json("/v1/completions", {"model": "second", "prompt": "Hello", "max_tokens": 2})
        assert server.loaded().keys() == {"first", "second"} and server.metric("model_loads_total") == 2
        assert server.size_of("first") < alone and machine.displaced() == 0
        server.keep("second", 0)
        wait_for(lambda: server.size_of("first") == alone)
        ollama(server.url, tmp_path, "stop", "first")
        assert held() < 100 * MIB


def serve_reciter(folder, *flags):
    """Its context is so long that losing its VRAM is worth mending."""
    model = write_reciter(folder / "reciter.gguf", {"[cue]": "It still knows."}, STRICT_XML.read_text())
    return Server(model, *ON_GPU, "-c", 1 << 20, "--prefill", 32, "--parallel", 1, *flags, device="vulkan")


def recites(server):
    return (
        server.json("/v1/completions", {"prompt": "[cue] ", "max_tokens": 8})["choices"][0]["text"] == "It still knows."
    )


def test_a_model_that_the_driver_would_leave_in_ram_returns_whole(machine, tmp_path):
    machine.start("gfx1030", "25.0", "all", vram=2 * GIB)
    with serve_reciter(tmp_path) as server:
        assert recites(server)
        (machine.folder / "other_vram").write_text(str(2 * GIB))
        assert recites(server) and machine.displaced() > 256 * MIB
        (machine.folder / "other_vram").write_text("0")
        time.sleep(LOOK_SECONDS)
        assert recites(server) and machine.displaced() <= 64 * MIB
        wait_for(lambda: "the model is back in VRAM\n" in server.log())


@pytest.mark.parametrize("flags", [[], ["--keep-awake", 0]])
def test_a_card_without_a_monitor_sleeps_between_turns_only_if_allowed(machine, tmp_path, flags):
    machine.start("gfx1030", "25.0", "all", headless=True)
    with serve_reciter(tmp_path, *flags) as server:
        assert recites(server)
        time.sleep(7)
        assert recites(server)
        assert machine.has_slept() == bool(flags)


@pytest.mark.parametrize("gigabytes", [32, 64, 128])
def test_strix_halo_keeps_a_reserve_even_if_the_gpu_may_use_all_ram(machine, ridge, tmp_path, gigabytes):
    ram = gigabytes * GIB
    machine.start("gfx1151", ram=ram, gtt=ram)
    available = int(re.search(r"MemAvailable: (\d+)", (machine.folder / "idle_meminfo").read_text())[1]) * 1024
    for name, shape in {"dense": {"layers": 40}, "mixture": {"layers": 160, "width": 2048, "experts": 512}}.items():
        model = write_hollow(tmp_path / f"{name}.gguf", **shape)
        memory = json.loads(ridge("inspect", model, "--json").stdout)["memory"]
        from_ram = sum(memory[part] for part in ("weights", "state", "scratch", "for_speed")) - CHIPS["gfx1151"].vram
        assert available - from_ram >= max(ram // 8, 4 * GIB), memory
        assert memory["for_speed"] == 0 if name == "dense" else from_ram > ram // 2, memory


def test_models_beyond_the_gtt_run_within_it_or_are_refused_with_the_remedy(machine, ridge, tmp_path):
    mixture = write_hollow(tmp_path / "mixture.gguf", layers=6, width=2048, experts=128)  # 1.3 GiB
    dense = write_hollow(tmp_path / "dense.gguf", layers=16)
    machine.start("gfx1151", ram=32 * GIB, vram=256 * MIB, gtt=768 * MIB)
    remedy = f"ttm.pages_limit={28 * GIB // 4096}"
    assert remedy in ridge.refusal("inspect", dense)

    flags = ["--raw", "-n", 2, "-c", 1024, "--prefill", 1024, "-t", 1, *ON_GPU]
    log = ridge("run", mixture, "x" * 600, *flags).stderr
    cached, experts, ram, unit = re.search(r"(\d+) of (\d+) experts .* take ([\d.]+) (.iB) of RAM", log).groups()
    uncached = (int(experts) - int(cached)) * 3 * 512 * 2048 * 18 / 32
    assert remedy in log and uncached < float(ram) * {"MiB": MIB, "GiB": GIB}[unit] < 1.25 * uncached, log
    assert machine.figure("peaks", "peak-gtt") <= 768 * MIB
    assert machine.figure("peaks", "created-for-vram-only") == 0


@pytest.mark.parametrize(("gpu", "mesa"), [("gfx1201", "25.0"), ("gfx1201", "newest"), ("gfx1030", "25.0")])
def test_only_a_driver_that_hides_matrix_units_is_named(machine, ridge, tmp_path, gpu, mesa):
    model = write_hollow(tmp_path / "small.gguf", layers=1, width=512)
    machine.start(gpu, mesa)
    hides = (gpu, mesa) == ("gfx1201", "25.0")
    assert ("install a newer Mesa" in ridge("run", model, "x", "--raw", "-n", 1, "-c", 64, *ON_GPU).stderr) == hides
    findings = json.loads(ridge("doctor", "--json").stdout)["findings"]
    assert ("no-matrix-units" in [finding["id"] for finding in findings]) == hides
