"""How Ridge lists and chooses a card that both Vulkan and HIP reach."""

import json

import numpy as np
import pytest
from hybrid_model import write_hybrid
from many_models import Shelf
from serving import user

UNTUNED = ("--no-tune", "--submit-ms", 10000)
on_one_chip = pytest.mark.only_on("gfx1100")


@pytest.fixture
def model(tmp_path):
    return write_hybrid(tmp_path / "hybrid.gguf")


def run(ridge, model, *flags, **options):
    return ridge("run", model, "abc", "--raw", "--temp", 0, "-n", 4, "-c", 64, *UNTUNED, *flags, **options)


@on_one_chip
def test_the_card_is_listed_once(radeon, ridge, model, monkeypatch):
    assert "choose from vulkan:0 or hip:0 (" in ridge.refusal("inspect", model, "--device", "hip:1")
    monkeypatch.setenv("RADEON_EMULATOR_WORK", "sample")
    found = json.loads(ridge("doctor", "--device", "hip", "--json").stdout)
    assert [gpu["devices"] for gpu in found["gpus"]] == [["vulkan:0", "hip:0"]]
    assert found["driver"].startswith("HIP") and found["ceilings"]["bytes_per_second"] > 0


@on_one_chip
def test_auto_takes_hip_only_if_vulkan_has_no_gpu(radeon, ridge, model, tmp_path):
    with_both = run(ridge, model)
    without = run(ridge, model, env={"VK_DRIVER_FILES": tmp_path / "none.json"})
    assert "RADV" in with_both.stderr and "(HIP " in without.stderr
    assert without.stdout == with_both.stdout == run(ridge, model, "--device", "cpu").stdout


@on_one_chip
def test_a_model_can_span_both_apis(radeon, ridge, model):
    done = run(ridge, model, "--device", "vulkan:0,hip:0", "--streams", 2, "--max-buffer", "128M")
    assert "of vulkan:0, for layer" in done.stderr and "of hip:0, for " in done.stderr
    assert done.stdout == run(ridge, model, "--device", "cpu").stdout


@on_one_chip
def test_models_on_both_apis_share_the_cards_memory(radeon, tmp_path):
    shelf, flags = Shelf(tmp_path), ("-c", 2048, "--cache-vram", 0, "--prefill", 64, *UNTUNED)
    settings = '[models.early]\ndevice = "vulkan:0"\n[models.late]\ndevice = "hip:0"\n'
    with shelf.serve(*flags, settings=settings, device=None) as server:
        sizes = [server.size_of(name) for name in ("early", "late")]
        assert server.loaded().keys() == {"early", "late"} and "(HIP " in server.log() and "RADV" in server.log()
    with shelf.serve(*flags, "--vram", f"{max(sizes) * 5 // 4 >> 10}K", settings=settings, device=None) as server:
        for name in ("early", "late"):
            server.say(name, [user("a")], max_tokens=2)
        assert server.loaded().keys() == {"late"}


@pytest.mark.only_on("gfx1030", "gfx1100")
def test_int4_needs_hip_matrix_units_and_mq4_weights(radeon, ridge, model, tmp_path):
    def precision(path, device):
        done = ridge("inspect", path, "-c", 64, "--device", device, "--precision", "int4", "--json")
        found = json.loads(done.stdout)["precision"]
        assert ("int4 acts as fast" in done.stderr) == (found == "fast")
        return found

    ones = np.ones(256, np.float32)
    matrices = {f"blk.0.ffn_{name}.weight": np.outer(ones, ones[:64]) for name in ("gate", "up")}
    matrices["blk.0.ffn_down.weight"] = np.outer(ones[:64], ones)
    wide = write_hybrid(tmp_path / "wide.gguf", {"qwen35.feed_forward_length": 256}, matrices, layers=1)
    mq4 = tmp_path / "model.hfq"
    ridge("convert", wide, mq4, "--type", "MQ4")
    assert precision(mq4, "hip") == ("int4" if radeon.generation >= 11 else "fast")
    assert precision(mq4, "vulkan") == precision(model, "hip") == "fast"


@pytest.mark.only_on()
def test_auto_follows_the_tuners_comparison(radeon, ridge, tmp_path):
    """Too slow for the usual share, even without attention."""
    model, cache = write_hybrid(tmp_path / "delta.gguf", layers=1), {"XDG_CACHE_HOME": tmp_path}

    def tune(*flags):
        done = ridge("tune", model, "-c", 128, "--prefill", 32, "--submit-ms", 10000, "--json", *flags, env=cache)
        return [json.loads(line) for line in done.stdout.splitlines()]

    *tunings, comparison = tune("--quick")
    assert [tuning["api"] for tuning in tunings] == ["vulkan", "hip"]
    assert comparison["vulkan"]["fault"] is None and comparison["hip"]["fault"] is None
    shown, stored = tune("--show")
    assert stored == comparison and shown["api"] == comparison["auto"]
    assert ("(HIP " in run(ridge, model, env=cache).stderr) == (comparison["auto"] == "hip")
