"""How far Ridge's logits may stray from exact arithmetic on the same file, as llama.cpp computes it in f32."""

import json
import shutil
from pathlib import Path

import gguf
import pytest
from comparing import REAL_LIMIT, mean_kl
from gate import WHOLE, Gate, llama_cpp_exactly, synthetic_gate

BATCHES = [1, 7, 64, 65, WHOLE]  # a page of the cache has 64 tokens
SLOW_VULKAN = pytest.param("vulkan", marks=pytest.mark.slow)
LICENCE = Path("/usr/share/common-licenses/GPL-3")

# Of SmolLM2's Q4_0 file on all of the licence, from llama.cpp 0.7.0 in f32, which takes minutes over so long a text.
LICENCE_TOKENS, LICENCE_PERPLEXITY = 7638, 15.68935


@pytest.fixture(scope="session")
def synthetic_gates(tmp_path_factory):
    return {name: synthetic_gate(tmp_path_factory.mktemp(name), name == "loud") for name in ("even", "loud")}


@pytest.fixture(params=["even", "loud"])
def synthetic(request, synthetic_gates):
    return synthetic_gates[request.param]


@pytest.fixture(scope="session")
def licence():
    if not LICENCE.exists():
        pytest.skip(f"{LICENCE} comes with Debian and its derivatives")
    return LICENCE.read_text().removesuffix("\n")  # as llama.cpp reads it


@pytest.fixture(scope="session")
def real(smol_q4_0, smol_f16, licence, tmp_path_factory):
    """The fast path may add a tenth of the error that quantising the weights did."""
    folder, text = tmp_path_factory.mktemp("gate"), licence[:640]
    tokens, expected = llama_cpp_exactly(smol_q4_0, text, folder)
    assert 2 * 65 < len(tokens) <= WHOLE
    quantisation = mean_kl(llama_cpp_exactly(smol_f16, text, folder)[1], expected)
    return Gate(smol_q4_0, tokens, expected, {"exact": REAL_LIMIT, "fast": quantisation / 10})


@pytest.mark.parametrize(
    ("device", "batch"),
    [("cpu", batch) for batch in BATCHES]
    + [pytest.param("vulkan", batch, marks=[] if batch in (1, WHOLE) else pytest.mark.slow) for batch in BATCHES],
)
@pytest.mark.parametrize("precision", ["exact", "fast"])
@pytest.mark.extra_cases("vulkan", but="loud-.*-512|even-fast-vulkan-1$")
def test_synthetic_model(ridge, synthetic, device, precision, batch):
    found = synthetic.divergence(ridge, "--device", device, "--precision", precision, "--batch", batch)
    assert found <= synthetic.limits[precision]


@pytest.mark.parametrize("device", ["cpu", SLOW_VULKAN])
def test_every_way_of_multiplying(ridge, synthetic, device):
    variants = json.loads(ridge("inspect", synthetic.model, "--device", device, "--json").stdout)["variants"]["project"]
    found = {name: synthetic.divergence(ridge, "--device", device, "--kernel", f"project={name}") for name in variants}
    assert all(divergence <= synthetic.limits["fast"] for divergence in found.values()), found
    assert len(set(found.values())) > 1


@pytest.mark.parametrize("device", ["cpu", SLOW_VULKAN])
def test_a_cache_of_bytes_on_a_synthetic_model(ridge, synthetic, device):
    assert synthetic.divergence(ridge, "--device", device, "--kv", "q8") <= synthetic.limits["fast"]


@pytest.mark.parametrize("device", ["cpu", SLOW_VULKAN])
def test_a_cache_of_bytes_on_a_real_model(ridge, real, device):
    assert real.divergence(ridge, "--device", device, "--kv", "q8") <= real.limits["fast"]


def test_the_gate_feels_a_wrong_rope_on_cpu(ridge, synthetic, tmp_path):
    model = shutil.copy(synthetic.model, tmp_path)
    gguf.GGUFReader(model, "r+").fields["qwen35.rope.freq_base"].parts[-1][0] /= 2
    logits = ridge.logits(model, synthetic.tokens, "--device", "cpu", "--precision", "exact")
    assert mean_kl(synthetic.expected, logits) > synthetic.limits["exact"]


@pytest.mark.extra
def test_real_model_by_default_on_vulkan(ridge, real):
    assert real.divergence(ridge, "--device", "vulkan") <= real.limits["fast"]


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("precision", ["exact", "fast"])
@pytest.mark.parametrize("device", ["cpu", SLOW_VULKAN])
def test_real_model(ridge, real, device, precision, batch):
    found = real.divergence(ridge, "--device", device, "--precision", precision, "--batch", batch)
    assert found <= real.limits[precision]


@pytest.mark.parametrize("kv", ["f16", pytest.param("q8", marks=pytest.mark.slow)])
@pytest.mark.parametrize("device", ["cpu", SLOW_VULKAN])
@pytest.mark.extra
def test_real_perplexity(ridge, smol_q4_0, licence, device, kv, tmp_path):
    """On a shorter text, chance alone would move the perplexity by more than the limit."""
    text = tmp_path / "licence.txt"
    text.write_text(licence)
    flags = ("--text", text, "--device", device, "--kv", kv, "--json")
    found = json.loads(ridge("eval", smol_q4_0, *flags, timeout=None).stdout)
    assert found["positions"] == LICENCE_TOKENS
    assert found["perplexity"] == pytest.approx(LICENCE_PERPLEXITY, rel=0.005)
