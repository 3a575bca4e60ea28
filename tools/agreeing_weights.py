"""Rewrites a model's GGUF and its drafter's in place, so that the two have the same logits at every position.

Every token gets the same embedding, and no layer adds anything to it. The shapes and types stay, and so does the work.
Sampled text is still random, so prompt lookup cannot guess it, but a drafter that shares the sampler's noise can.
"""

from pathlib import Path

from gguf import GGUFReader

BRANCH_OUTPUTS = ("attn_output", "ssm_out", "ffn_down", "ffn_down_exps", "ffn_down_shexp")
DRAFTER_HEADS = ("selector_hidden", "markov_w2")
# DFlash2 chooses among its 16 likeliest tokens.
SAMPLING = {"temperature": 1, "top_k": 16, "top_p": 1, "min_p": 0, "presence_penalty": 0}


def make_agree(model: Path, drafter: Path) -> None:
    ours, theirs = (
        {tensor.name: tensor.data for tensor in GGUFReader(path, "r+").tensors} for path in (model, drafter)
    )
    if "token_embd.weight" in theirs or "output.weight" in theirs:
        raise ValueError(f"{drafter} has its own embedding or output matrix; use a drafter that shares the model's")
    for tensors in (ours, theirs):
        for name, data in tensors.items():
            if name.split(".")[-2:-1] in ([stem] for stem in (*BRANCH_OUTPUTS, *DRAFTER_HEADS)):
                data[...] = 0
    embedding = ours["token_embd.weight"]
    embedding[1:] = embedding[0].copy()
    theirs["output_norm.weight"][...] = ours["output_norm.weight"]
