"""The rows that each vision tower makes of an image, and the image's geometry, against transformers."""

import json
import re
import shutil
import subprocess

import gguf_writer
import numpy as np
import pytest
import tiny_models
import upstream
import vision_models
from program import ROOT
from safetensors.numpy import load_file, save_file
from vision_models import FAMILIES, PATCH, WIDTH, noise

# As shares of the rows' root mean square. Exact operands may have 16 bits, and llama.cpp's converter stores Gemma 3's
# projection so.
F32_LIMIT, F16_LIMIT = 0.00005, 0.003
ROUNDED = {"f16": F16_LIMIT, "bf16": 0.01, "q8_0": 0.04}  # these weights are not the ones that transformers ran
SIZES = [(75, 50), (41, 97)]


def run(tower, lines, *arguments, status=0):
    command = [ROOT / "build" / "tower_rows", tower, *arguments]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else list(zip(*[iter(done.stdout.splitlines())] * 2, strict=True))


class Case:
    def __init__(self, root, family, **settings):
        self.seeing = vision_models.write(root / "folder", family, **settings)
        self.images = [root / f"{index}.png" for index in range(len(SIZES))]
        self.expected = []
        for path, size in zip(self.images, SIZES, strict=True):
            noise(*size).save(path)
            self.expected.append(self.seeing.rows(noise(*size)))

    def __getitem__(self, form):
        return getattr(self.seeing, form)

    def error(self, tower, *arguments, images=None):
        """The first image runs in the shortest slices, and the second all at once."""
        lines = [f"{seconds} {path}" for seconds, path in zip((0, 1e9), self.images[:images], strict=False)]
        printed = run(tower, lines, *arguments or ["cpu"])
        assert len(printed) == len(lines) and int(printed[0][0]) > 1 and all(count == "1" for count, _ in printed[1:])
        errors = []
        for (_, line), expected in zip(printed, self.expected, strict=False):
            rows = np.array(line.split(), np.float32).reshape(-1, WIDTH)
            errors.append(np.sqrt(((rows - expected) ** 2).mean(1).max() / (expected**2).mean()))
        return np.max(errors)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = {family: Case(tmp_path_factory.mktemp(family), family) for family in FAMILIES}
    vision_models.convert([case.seeing for case in made.values()], with_text=False)
    return made


@pytest.mark.parametrize("form", ["folder", "mmproj"])
@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_cpu(cases, family, form):
    limit = F16_LIMIT if (family, form) == ("gemma3", "mmproj") else F32_LIMIT
    assert cases[family].error(cases[family][form]) < limit


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4_clipped"])
def test_on_the_reference(cases, family):
    assert cases[family].error(cases[family]["folder"], "reference", images=1) < F32_LIMIT


@pytest.mark.extra_cases("", but="qwen3_5-mmproj")
@pytest.mark.parametrize("form", ["folder", "mmproj"])
@pytest.mark.parametrize("family", ["smolvlm", "qwen3_5", "gemma3", "gemma4", "gemma4_clipped", "gemma4_unified"])
def test_on_vulkan(cases, family, form):
    assert cases[family].error(cases[family][form], "vulkan") < F16_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("form", ["folder", "mmproj"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_kernels(cases, family, form):
    assert cases[family].error(cases[family][form], "vulkan", "defaults", images=1) < F16_LIMIT


@pytest.fixture(scope="module")
def wide_case(tmp_path_factory):
    """One layer of Qwen3.5's tower, with its mmproj files in the types that are published."""
    root = tmp_path_factory.mktemp("wide")
    case = Case(root, "qwen3_5", vision={"depth": 1, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16})
    upstream.convert([[case["folder"], "--mmproj", "--outfile", root / kind, "--outtype", kind] for kind in ROUNDED])
    return case


@pytest.mark.slow
@pytest.mark.parametrize("kind", ROUNDED)
def test_the_published_widths_and_types(wide_case, kind, device):
    assert wide_case.error(wide_case["folder"].with_name(kind), device, "fast", images=1) < ROUNDED[kind]


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_5", "gemma3", "gemma4", "gemma4_unified"])
def test_sizes_and_texts(cases, family):
    from PIL import Image

    seeing = cases[family].seeing
    random = np.random.default_rng(1)
    sizes = [(1, 1), (84, 100), (100, 92), (1000, 6), (5, 900), (900, 700)]
    sizes += np.exp(random.uniform(1.5, 6.5, (30, 2))).astype(int).tolist()
    printed = run(seeing.folder, [f"{width} {height}" for width, height in sizes])
    for size, (resizes, text) in zip(sizes, printed, strict=True):
        image = Image.new("RGB", tuple(size))
        if family == "qwen3_5":
            text = f"<|vision_start|>{text}<|vision_end|>"
            grid = seeing.pixels([image])["image_grid_thw"][0]
            assert resizes.split() == [str(int(side) * PATCH) for side in (grid[2], grid[1])], size
        assert text == seeing.expansion(image).replace("\n", " "), size


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_5", "gemma4"])
def test_images_too_narrow_for_transformers_are_squeezed(cases, family):
    for resizes, text in run(cases[family]["folder"], ["32768 1", "1 32768"]):
        assert 1 <= text.count(vision_models.MARKERS[family][0]) <= 4096 and "0" not in resizes.split()


def copy_of(case, tmp_path):
    return shutil.copytree(case["folder"], tmp_path / "copy")


def test_the_processors_settings_within_processor_config(cases, tmp_path):
    folder = copy_of(cases["gemma3"], tmp_path)
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    tiny_models.edit_json(folder / "preprocessor_config.json", resample=3)
    assert cases["gemma3"].error(folder) > F16_LIMIT
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
    assert cases["gemma3"].error(folder) < F32_LIMIT


def test_gemma3_as_newer_transformers_saves_it(cases, tmp_path):
    folder = copy_of(cases["gemma3"], tmp_path)
    vision_models.rename_tensors(folder, r"vision_model\.", "")
    assert cases["gemma3"].error(folder) < F32_LIMIT


def test_smolvlm_without_tiles(cases, tmp_path):
    folder = copy_of(cases["smolvlm"], tmp_path)
    tiny_models.edit_json(folder / "preprocessor_config.json", do_image_splitting=False)
    text = "<fake_token_around_image><global-img><image><image><image><image><fake_token_around_image>"
    assert run(folder, ["300 200"]) == [("96 64 32 32 ", text)]


def test_old_mmproj_files_swap_the_feed_forward_names(cases, tmp_path):
    keys, tensors = vision_models.read_gguf(cases["smolvlm"]["mmproj"])
    other = {"ffn_up": "ffn_down", "ffn_down": "ffn_up"}
    tensors = {re.sub("|".join(other), lambda found: other[found[0]], name): each for name, each in tensors.items()}
    gguf_writer.write(tmp_path / "old.gguf", keys, tensors)
    assert cases["smolvlm"].error(tmp_path / "old.gguf") < F32_LIMIT


def renamed(case, names):
    """The folder's tensors, of which the language model's keep their names."""
    tensors = {}
    for name, values in load_file(case["folder"] / "model.safetensors").items():
        for old, new in names.items():
            name = re.sub(old, new, name)
        tensors[name] = values
    return {name: values for name, values in tensors.items() if len(name) < 64}


def ollamas_qwen(case):
    names = {r"model\.visual": "v", r"patch_embed\.proj": "patch_embed", "blocks": "blk", r"attn\.proj": "attn_out"}
    tensors = renamed(case, names)
    tensors["v.patch_embed.weight"] = tensors["v.patch_embed.weight"].reshape(-1, 2, PATCH, PATCH)
    for name in [name for name in tensors if "attn.qkv" in name]:
        parts = zip("qkv", np.split(tensors.pop(name), 3), strict=True)
        tensors |= {name.replace("attn.qkv", f"attn_{part}"): rows for part, rows in parts}
    keys = {"embedding_length": 144, "spatial_merge_size": 2, "shortest_edge": 64 * 64, "longest_edge": 0}
    return {f"vision.{key}": value for key, value in (keys | vision_models.COLOURS).items()}, tensors


def ollamas_gemma3(case):
    names = {r".*vision_tower(\.vision_model)?(\.embeddings)?": "v", ".*multi_modal_projector": "mm"}
    names |= {r"encoder\.layers": "blk", r"self_attn\.(.)_proj": r"attn_\1", r"self_attn\.out_proj": "attn_output"}
    tensors = renamed(case, names | {"projection_weight": "projection.weight"})
    tensors["mm.mm_soft_emb_norm.weight"] += 1
    keys = {"embedding_length": 48, "attention.layer_norm_epsilon": 1e-3} | vision_models.COLOURS
    return {f"vision.{key}": value for key, value in keys.items()} | {"mm.tokens_per_image": 25}, tensors


def ollamas_gemma4(case):
    keys, tensors = vision_models.read_gguf(case["mmproj"])
    keys = {f"vision.{key}": keys[f"clip.vision.{key}"] for key in ("embedding_length", "image_max_pixels")}
    others = dict.fromkeys(["v.clamp_data", "a.blk.0.ln1.weight", "mm.a.fc.weight"], np.ones(60, np.float32))
    return keys | {"vision.projector.scale_factor": 3}, tensors | others


@pytest.mark.parametrize(
    ("family", "architecture", "rewrite"),
    [
        ("qwen3_5", "qwen35", ollamas_qwen),
        ("gemma3", "gemma3", ollamas_gemma3),
        ("gemma4_clipped", "gemma4", ollamas_gemma4),
    ],
)
def test_ollamas_combined_files(cases, family, architecture, rewrite, tmp_path):
    keys, tensors = rewrite(cases[family])
    keys |= {"vision.block_count": 2, "vision.attention.head_count": 2, "vision.patch_size": PATCH}
    keys = {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in keys.items()}
    gguf_writer.write(tmp_path / "blob", keys, tensors)
    assert cases[family].error(tmp_path / "blob") < F32_LIMIT


def test_infinite_limits_limit_nothing(tmp_path):
    case = Case(tmp_path, "gemma4", vision={"num_hidden_layers": 1})
    tensors = load_file(case["folder"] / "model.safetensors")
    for stem in [name.removesuffix("linear.weight") for name in tensors if name.endswith(".linear.weight")]:
        for side in ("input", "output"):
            tensors |= {f"{stem}{side}_min": np.float32(-np.inf), f"{stem}{side}_max": np.float32(np.inf)}
    save_file({name: np.asarray(values) for name, values in tensors.items()}, case["folder"] / "model.safetensors")
    assert case.error(case["folder"], images=1) < F32_LIMIT


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({"clip.projector_type": "pixtral"}, {}, 'cannot run the vision tower "pixtral"'),
        (
            {},
            {"v.deepstack.0.fc1.weight": np.ones((4, 4), np.float32)},
            "v.deepstack.0.fc1.weight that Ridge would leave",
        ),
        ({}, {"v.blk.1.ln2.bias": None}, "lacks the tensor v.blk.1.ln2.bias"),
        ({"clip.vision.patch_size": 6}, {}, "v.patch_embd.weight is 144 x 48"),
        ({"clip.vision.attention.head_count": 5}, {}, "multiple of 8"),
        ({"clip.vision.image_std": [0.5, 0.0, 0.5]}, {}, "image_std"),
    ],
)
def test_refusals(cases, keys, tensors, words, tmp_path):
    stored_keys, stored = vision_models.read_gguf(cases["qwen3_5"]["mmproj"])
    kept = {name: values for name, values in (stored | tensors).items() if values is not None}
    gguf_writer.write(tmp_path / "bad.gguf", stored_keys | keys, kept)
    message = run(tmp_path / "bad.gguf", [], status=2)
    assert words in message and "; " in message and message.count("\n") == 1
