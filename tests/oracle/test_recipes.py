"""Files in every recipe of llama-quantize pass the accuracy gate."""

import subprocess

import pytest
from gate import TEXT, WHOLE, Gate, llama_cpp_exactly, synthetic_gate

RECIPES = """
    Q1_0 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q2_K_S Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K TQ1_0 TQ2_0
    MXFP4_MOE IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M IQ3_XXS IQ3_XS IQ3_S IQ3_M IQ4_NL IQ4_XS F16 BF16 F32
""".split()  # noqa: SIM905
QUICK = {("IQ4_XS", "cpu")}


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture(scope="module")
def requantised(tmp_path_factory):
    """Makes a recipe's gate. Its limits are those of the model as it was first written."""
    folder = tmp_path_factory.mktemp("recipes")
    source, importance, gates = synthetic_gate(folder, loud=False), folder / "importance.gguf", {}
    (folder / "sample.txt").write_text(TEXT)
    run(
        "llama-imatrix",
        "-m",
        source.model,
        "-f",
        folder / "sample.txt",
        "-c",
        "32",
        "-t",
        "1",
        "--process-output",
        "-o",
        importance,
    )

    def gate(recipe):
        if recipe not in gates:
            model = folder / f"{recipe}.gguf"
            # That recipe gives MXFP4 only to experts.
            rules = ["--tensor-type", "ffn_=mxfp4"] if recipe == "MXFP4_MOE" else []
            run("llama-quantize", "--allow-requantize", "--imatrix", importance, *rules, source.model, model, recipe)
            gates[recipe] = Gate(model, *llama_cpp_exactly(model, TEXT, folder), source.limits)
        return gates[recipe]

    return gate


@pytest.mark.parametrize(
    ("recipe", "device"),
    [
        pytest.param(recipe, device, marks=[] if (recipe, device) in QUICK else pytest.mark.slow)
        for recipe in RECIPES
        for device in ("cpu", "vulkan")
    ],
)
def test_recipe(ridge, requantised, recipe, device):
    gate = requantised(recipe)
    for precision, batch in (("exact", WHOLE), ("fast", 1), ("fast", WHOLE)):
        found = gate.divergence(ridge, "--device", device, "--precision", precision, "--batch", batch)
        assert found <= gate.limits[precision], (precision, batch)


def test_a_recipe_by_default_on_vulkan(ridge, requantised):
    gate = requantised("IQ4_XS")
    start = Gate(gate.model, gate.tokens[:64], gate.expected[:64], gate.limits)
    assert start.divergence(ridge, "--device", "vulkan") <= gate.limits["fast"]
