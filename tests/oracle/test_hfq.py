"""hipfire's files, as numpy writes them, against transformers on the weights that numpy decodes."""

import copy
import json
import os

import gguf_writer
import hfq_file
import numpy as np
import pytest
import tiny_models
from comparing import SYNTHETIC_LIMIT, TEXT, encode, exact_logits, mean_kl, transformers_logits
from hfq_file import F16, HFQ4_G128, HFQ4_G256, HFQ6, MQ3_V2, MQ4, MQ4_V2, MQ5_V2, MQ6, MQ6_V2, Q8, Tensor

# Rows of 384 take groups of 128, and the convolution's 1,792 weights are seven groups across its rows.
SIZES = {"hidden_size": 256, "intermediate_size": 384, "num_attention_heads": 4, "num_hidden_layers": 2}
QWEN35 = SIZES | {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 8}


class Original:
    def __init__(self, folder, model_type, **settings):
        self.folder, self.model = folder, tiny_models.write(folder, model_type, **settings)
        self.tokens = encode(folder, TEXT)
        self.metadata = {
            "architecture": model_type,
            "config": json.loads((folder / "config.json").read_text()),
            "tokenizer": (folder / "tokenizer.json").read_text(),
            "tokenizer_config": json.loads((folder / "tokenizer_config.json").read_text()),
        }

    def stored(self):
        """Each expert has tensors of its own."""
        for name, parameter in self.model.state_dict().items():
            if ".experts." not in name:
                yield name, parameter.numpy()
                continue
            for index, values in enumerate(parameter.numpy()):
                yield name.replace(".experts.", f".experts.{index}.") + ".weight", values

    def tensors(self, kind, awq=False):
        """With the types that hipfire chooses. AWQ's scales differ even between matrices that share their input."""
        tensors, random = {}, np.random.default_rng(1)
        for name, values in self.stored():
            if values.ndim == 1 or "visual" in name:
                tensors[name] = Tensor.of(values, F16)
            elif "embed_tokens" in name:
                tensors[name] = Tensor.of(values, Q8)
            elif "conv1d" in name:
                tensors[name] = Tensor.of(values, kind)
            else:
                if awq and "in_proj_a" not in name:
                    scales = np.exp(random.uniform(-0.7, 0.7, values.shape[1])).astype(np.float16)
                    tensors[name.replace(".weight", ".awq_scale.weight")] = Tensor.of(scales, F16)
                    values = values * scales
                tensors[name] = Tensor.of(values, kind if values.shape[1] % 256 == 0 else HFQ4_G128)
        return tensors

    def logits(self, tensors):
        import torch

        model, weights = copy.deepcopy(self.model), hfq_file.weights(tensors)
        for name, parameter in model.state_dict().items():
            if ".experts." in name:
                names = (name.replace(".experts.", f".experts.{index}.") for index in range(len(parameter)))
                weights[name] = np.stack([weights[f"{stem}.weight"] for stem in names])
            parameter.copy_(torch.tensor(weights[name]))
        return transformers_logits(model, self.tokens)


@pytest.fixture(scope="module")
def qwen35(tmp_path_factory):
    return Original(tmp_path_factory.mktemp("qwen35"), "qwen3_5", **QWEN35)


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    return Original(tmp_path_factory.mktemp("qwen3"), "qwen3", head_dim=64, **SIZES)


def test_the_rotation_is_the_published_one():
    starts = ["".join("+" if sign > 0 else "-" for sign in hfq_file.signs(seed)[:16]) for seed in (42, 1042)]
    assert starts == ["++++-++-++----+-", "+----++-++--++-+"]
    assert [(hfq_file.signs(seed) > 0).sum() for seed in (42, 1042)] == [133, 125]


def case(kind, awq, name, quick):
    """Every case runs on the CPU, but only the quick ones on a software driver unless slow tests are asked for."""
    yield pytest.param(kind, awq, "cpu", id=f"{name}-cpu")
    yield pytest.param(kind, awq, "vulkan", id=f"{name}-vulkan", marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(
    ("kind", "awq", "backend"),
    [
        *case(HFQ4_G256, False, "hfq4", False),
        *case(HFQ6, False, "hfq6", False),
        *case(MQ4, False, "mq4", False),
        *case(MQ6, False, "mq6", False),
        *case(MQ4_V2, False, "mq4v2", False),
        *case(MQ3_V2, False, "mq3v2", False),
        *case(MQ5_V2, False, "mq5v2", False),
        *case(MQ6_V2, False, "mq6v2", False),
        *case(MQ4, True, "mq4-awq", False),
        *case(MQ4_V2, True, "mq4v2-awq", True),
    ],
)
def test_a_whole_model_matches_its_decoded_weights(ridge, qwen35, kind, awq, backend, tmp_path):
    tensors = qwen35.tensors(kind, awq)
    path = hfq_file.write(tmp_path / "model.mq4", qwen35.metadata, tensors)
    expected = qwen35.logits(tensors)
    assert mean_kl(expected, exact_logits(ridge, path, qwen35.tokens, backend)) <= SYNTHETIC_LIMIT
    # Rounding the inputs to 8 bits must cost little beside rounding the weights to 4.
    rounding = mean_kl(transformers_logits(qwen35.model, qwen35.tokens), qwen35.logits(qwen35.tensors(MQ4)))
    for batch in (1, 512):
        fast = ridge.logits(path, qwen35.tokens, "--precision", "fast", "--device", backend, "--batch", batch)
        assert mean_kl(expected, fast) <= rounding / 10


@pytest.mark.parametrize(("kind", "awq", "backend"), [*case(MQ4, False, "mq4", False)])
def test_a_mixture_of_experts_matches_its_decoded_weights(ridge, kind, awq, backend, tmp_path):
    # Every expert is chosen, since a GPU's rounding would flip a close route.
    experts = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 256}
    original = Original(tmp_path, "qwen3_5_moe_text", shared_expert_intermediate_size=256, **QWEN35, **experts)
    tensors = original.tensors(kind, awq)
    path = hfq_file.write(tmp_path / "model.mq4", original.metadata, tensors, 6)
    assert mean_kl(original.logits(tensors), exact_logits(ridge, path, original.tokens, backend)) <= SYNTHETIC_LIMIT
    hfq_file.write(path, original.metadata, original.tensors(kind, awq=True), 6)
    assert "experts have AWQ scales" in ridge.refusal("inspect", path)


def test_the_tokenizer_and_the_template_are_read(ridge, qwen35, tmp_path):
    path = hfq_file.write(tmp_path / "model", qwen35.metadata, qwen35.tensors(MQ4, awq=True))
    assert ridge("tokenize", path, "--text", "-", stdin=TEXT).stdout.split() == [*map(str, qwen35.tokens)]
    assert ridge("render", path, "-", stdin='{"messages": [{"role": "user", "content": "Hi"}]}').stdout == "Hi"
    found = json.loads(ridge("inspect", path, "--device", "cpu", "--json").stdout)
    assert found["format"] == "hfq" and {"MQ4+AWQ", "MQ4", "Q8_0"} <= set(found["types"])


def test_the_quantisation_of_the_source_folder_is_passed_over(ridge, qwen3, tmp_path):
    config, tensors = qwen3.metadata["config"] | {"quantization_config": {"quant_method": "fp8"}}, qwen3.tensors(MQ4)
    path = hfq_file.write(tmp_path / "model.mq4", qwen3.metadata | {"config": config}, tensors, 1)
    assert mean_kl(qwen3.logits(tensors), exact_logits(ridge, path, qwen3.tokens)) <= SYNTHETIC_LIMIT


def test_a_file_made_from_a_gguf_runs_only_if_its_conventions_are_certain(ridge, qwen3, tmp_path):
    keys, tensors = gguf_writer.contents(qwen3.folder)[0], qwen3.tensors(MQ4)
    metadata = {"architecture": "qwen3", "source": "gguf", "config": qwen3.metadata["config"], "gguf_meta": keys}
    path = hfq_file.write(tmp_path / "model.mq4", metadata, tensors, 1)
    assert ridge("tokenize", path, "--text", "-", stdin=TEXT).stdout.split() == [*map(str, qwen3.tokens)]
    assert mean_kl(qwen3.logits(tensors), exact_logits(ridge, path, qwen3.tokens)) <= SYNTHETIC_LIMIT

    hfq_file.write(path, metadata | {"config": metadata["config"] | {"model_type": "llama"}}, tensors, 0)
    assert "was made from a GGUF" in ridge.refusal("inspect", path)


def test_what_ridge_would_compute_wrongly_is_refused(ridge, qwen3, tmp_path):
    tensors, stem = qwen3.tensors(MQ4), "model.layers.1.mlp.down_proj"

    def refusal(ending, tensor):
        path = hfq_file.write(tmp_path / "model.mq4", qwen3.metadata, tensors | {stem + ending: tensor})
        return ridge.refusal("run", path, "Hello", "--device", "cpu")

    assert "is stored as HFQ type 99" in refusal(".weight", Tensor(99, (256, 384), bytes(100)))
    assert "is stored as MQ4-G128-V2" in refusal(".weight", Tensor(53, (256, 384), bytes(256 * 3 * 68)))
    assert "not whole MQ4 blocks" in refusal(".weight", Tensor.of(np.arange(256 * 384).reshape(256, 384), MQ4))
    assert "does not match its shape" in refusal(".weight", Tensor(MQ4, (256, 384), bytes(136)))
    assert "fits no matrix" in refusal(".awq_scale.weight", Tensor.of(np.ones(256), F16))
    assert "cannot be divided by" in refusal(".awq_scale.weight", Tensor.of(np.zeros(384), F16))
    assert "would leave out" in refusal(".other_scale.weight", Tensor.of(np.ones(384), F16))

    path = hfq_file.write(tmp_path / "model.mq4", qwen3.metadata, tensors)
    size = path.stat().st_size
    os.truncate(path, size - 1234)
    assert f"1234 of its {size} bytes are missing" in ridge.refusal("inspect", path)


@pytest.mark.parametrize(("name", "kind"), [("MQ4", MQ4), ("HFQ4-G256", HFQ4_G256)])
def test_convert_writes_what_numpy_writes(ridge, qwen35, name, kind, tmp_path):
    ridge("convert", qwen35.folder, tmp_path / "model.hfq", "--type", name)
    architecture, metadata, found = hfq_file.read(tmp_path / "model.hfq")
    assert architecture == 5 and {key: metadata[key] for key in qwen35.metadata} == qwen35.metadata
    expected = {name: tensor for name, tensor in qwen35.tensors(kind).items() if "visual" not in name}
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        if "conv1d" in name:  # which Ridge does not quantise
            tensor = Tensor.of(qwen35.model.state_dict()[name].numpy(), F16)
        assert (found[name].kind, found[name].shape) == (tensor.kind, tensor.shape), name
        # f32 and f64 may round a rare weight to different codes.
        assert np.linalg.norm(found[name].values() - tensor.values()) <= 0.005 * np.linalg.norm(tensor.values()), name


def test_awq_scales_survive_a_conversion(ridge, qwen35, tmp_path):
    tensors = qwen35.tensors(MQ4_V2, awq=True)
    ridge("convert", hfq_file.write(tmp_path / "model.mq4", qwen35.metadata, tensors), tmp_path / "model-F16.gguf")
    assert mean_kl(qwen35.logits(tensors), exact_logits(ridge, tmp_path / "model-F16.gguf", qwen35.tokens)) <= 1e-5
