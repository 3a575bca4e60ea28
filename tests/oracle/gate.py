"""The accuracy gate: exact logits from llama.cpp, and how far Ridge's may stray from them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import gate_model
import gguf
import numpy as np
from comparing import LLAMA_RESULTS, SYNTHETIC_LIMIT, mean_kl

WHOLE = 512
# On a model with an odd vocabulary, llama-results aborts unless the number of tokens is a multiple of 4.
TEXT = (
    "A ridge is where two slopes meet. On one side a program waits for memory, and on the other for arithmetic; "
    "reading a prompt lies on the second (512 tokens at once), and writing a reply on the first of them."
)


def llama_cpp(model, text, folder, *options):
    """The text's tokens, and a row of logits for each."""
    prompt, results = folder / "prompt.txt", folder / "results.gguf"
    prompt.write_text(text)
    room = str(len(text) + 256)
    command = [*LLAMA_RESULTS, "-m", model, "-f", prompt, "-c", room, "-b", room, *options, "-o", results]
    subprocess.run(command, check=True, capture_output=True)
    found = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(results).tensors}
    return found["tokens"], found["logits"].reshape(len(found["tokens"]), -1)


def llama_cpp_exactly(model, text, folder):
    floats = folder / "floats.gguf"
    subprocess.run(["llama-quantize", "--allow-requantize", model, floats, "F32"], check=True, capture_output=True)
    result = llama_cpp(floats, text, folder, "-ctk", "f32", "-ctv", "f32", "-fa", "off")
    floats.unlink()
    return result


@dataclass
class Gate:
    model: Path
    tokens: np.ndarray
    expected: np.ndarray
    limits: dict[str, float]  # of the mean KL divergence, for each --precision

    def divergence(self, ridge, *arguments):
        return mean_kl(self.expected, ridge.logits(self.model, self.tokens, *arguments))


def synthetic_gate(folder, loud):
    """The fast path may stray twice as far as llama.cpp does, and with loud channels a quarter as far."""
    model = gate_model.write(folder, loud)
    tokens, expected = llama_cpp_exactly(model, TEXT, folder)
    assert 2 * 65 < len(tokens) <= WHOLE
    # Builds with BLAS hand batches of 32 and more to it in f32, where others use 8-bit activations.
    peer = mean_kl(expected, llama_cpp(model, TEXT, folder, "-ub", "16")[1])
    return Gate(model, tokens, expected, {"exact": SYNTHETIC_LIMIT, "fast": peer * (0.25 if loud else 2)})
