"""A recurrent model that writes scripts byte by byte, with real control tokens."""

import re

import numpy as np
from hybrid_model import write_hybrid
from serving import LETTER_OF

BITS = 10
MOST_TAGS = 12
BREAK = "\0"  # is not written, but makes the model spell the tag that it stands in
# The embedding's features, and where attention puts the wish that it copies.
ONE, RANK, FILLER, WISH = 0, 1, 2, 3
WISHES = BITS + MOST_TAGS
IS_TAG = WISH + WISHES
COPY = IS_TAG + MOST_TAGS
SQUARES = 1024


def split(text, tags):
    """Into the tags and single bytes."""
    parts = re.split("({})".format("|".join(map(re.escape, tags))), text)
    return [unit for part in parts for unit in ([part] if part in tags else part.replace(BREAK, "").encode())]


def write_speller(path, scripts, template, tags, end):
    """Greedily, it answers a prompt that holds a script's cue with that script, which must end with a stop token. Of
    several cues the one that is listed last wins. Every byte is a token, so a stream is cut at every point.

    Cues and the bytes of scripts have rising ranks, and attention copies the wish of the highest so far: the code of
    the next byte, and stronger votes for any tags before it. A tag that has been written votes against itself.
    """
    units = {cue: split(script, tags) for cue, script in scripts.items()}
    own = [LETTER_OF[unit] for script in units.values() for unit in script if unit not in tags]
    spoken = [tag for tag in tags if any(tag in script for script in units.values())]
    assert len(own) + len(scripts) < 2**BITS and len(spoken) <= MOST_TAGS
    # Of two tokens with the same bytes, the tokenizer uses the later.
    tokens = [*own, *LETTER_OF.values(), "~~", *tags, *scripts]
    embedding, output = np.zeros((2, len(tokens), 64), np.float32)
    for number, tag in enumerate(spoken):
        embedding[tokens.index(tag), IS_TAG + number] = 1
        output[tokens.index(tag), COPY + BITS + number] = 1
    token = rank = 0
    for cue, script in units.items():
        state, run = tokens.index(cue), []
        embedding[state, RANK] = rank = rank + 1 / 256
        for unit in script:
            if unit in tags:
                embedding[state, WISH + BITS + spoken.index(unit)] = BITS + 4 - len(run)
                run.append(tokens.index(unit))
                output[run, IS_TAG + spoken.index(unit)] = -BITS
                continue
            code = [1 if token >> bit & 1 else -1 for bit in range(BITS)]
            embedding[state, WISH : WISH + BITS] = output[token, COPY : COPY + BITS] = code
            state, run, token = token, [], token + 1
            embedding[state, RANK] = rank = rank + 1 / 256
    embedding[:, ONE] = 16
    embedding[:, FILLER] = np.sqrt(SQUARES - np.square(embedding).sum(axis=1))

    query, key, value, mix = (np.zeros((rows, 64), np.float32) for rows in (128, 32, 32, 64))
    query[31, ONE] = key[30, ONE] = key[31, RANK] = 1  # RoPE does not reach these
    value[:WISHES, WISH : WISH + WISHES] = np.eye(WISHES) * (SQUARES / 64) ** 0.5
    mix[COPY : COPY + WISHES, :WISHES] = np.eye(WISHES) * 2  # the gate is half open
    weights = {"1.attn_q": query, "1.attn_k": key, "1.attn_v": value, "1.attn_output": mix}
    weights |= {f"1.attn_{name}_norm": np.full(32, 150, np.float32) for name in "qk"}
    weights |= dict.fromkeys(("0.ssm_out", "0.ffn_down", "1.ffn_down"), 0 * mix)
    tensors = {f"blk.{name}.weight": values for name, values in weights.items()}
    keys = {
        "general.sampling.temp": 0.0,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * (len(own) + 257) + [3] * len(tags) + [4] * len(scripts),
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.eos_token_id": tokens.index(end),
        "tokenizer.chat_template": template,
    }
    return write_hybrid(path, keys, tensors | {"token_embd.weight": embedding, "output.weight": 100 * output})
