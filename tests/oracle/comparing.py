"""Compares Ridge's logits with those of transformers."""

import numpy as np
from tokenizers import Tokenizer

SYNTHETIC_LIMIT = 1e-5
REAL_LIMIT = 1e-4
# On a GPU, even an emulated one, llama.cpp would compute in f16.
LLAMA_RESULTS = ("llama-results", "--device", "none", "-t", "1")
# llama-results aborts unless the number of tokens is a multiple of 4.
TEXT = "The ridge of a roofline plot lies where 2 limits meet: memory's, and that of arithmetic (1 or 512 tokens)."


def mean_kl(expected, actual):
    assert actual.shape == expected.shape
    p, q = (x.astype(np.float64) - x.max(1, keepdims=True) for x in (expected, actual))
    p, q = (x - np.log(np.exp(x).sum(1, keepdims=True)) for x in (p, q))
    return (np.exp(p) * (p - q)).sum(1).mean()


def encode(folder, text):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def transformers_logits(model, tokens):
    import torch

    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def exact_logits(ridge, model, tokens, device="cpu"):
    return ridge.logits(model, tokens, "--precision", "exact", "--device", device)
