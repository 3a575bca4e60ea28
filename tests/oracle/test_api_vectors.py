"""The routes of embedding and reranking models, with their own clients."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ollama
import openai
import pytest
import vector_models as vm
from hybrid_model import write_hybrid
from serving import Server, user

LIMIT = 64
LONG = "the running dog " * 30
TEXTS = ["the cat", "", "dogs, running?"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    return {kind: vm.write(folder / kind, kind) for kind in ("bert", "bert-ranker", "qwen3", "qwen3-reranker")}


@pytest.fixture(scope="module")
def embedder(models):
    with Server(models["bert"].folder, "-c", LIMIT, checks_prompts=False) as running:
        yield running


@pytest.fixture(scope="module")
def ranker(models):
    with Server(models["bert-ranker"].folder, "-c", LIMIT, checks_prompts=False) as running:
        yield running


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def refusal(server, path, body):
    error = server.json(path, body, status=400)["error"]
    return error if path.startswith("/api/") else error["message"]


def test_openai_gets_unit_vectors_in_either_encoding(embedder, models):
    client = openai.OpenAI(base_url=f"{embedder.url}/v1", api_key="none")
    wanted = np.array([models["bert"].vector(text) for text in TEXTS])
    for fields in ({}, {"encoding_format": "float"}, {"dimensions": 1}, {"dimensions": 11}, {"dimensions": 12}):
        reply = client.embeddings.create(model="any", input=TEXTS, **fields)
        assert [item.index for item in reply.data] == [0, 1, 2]
        assert_close([item.embedding for item in reply.data], vm.unit(wanted[:, : fields.get("dimensions")]))
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, map(models["bert"].tokens, TEXTS)))


def test_token_ids_count_only_if_they_are_the_models_own(embedder, models):
    own = [models["bert"].tokens(text) for text in TEXTS]
    assert_close(vm.embed(embedder, own), vm.embed(embedder, TEXTS))
    assert_close(vm.embed(embedder, own[0]), vm.embed(embedder, TEXTS[0]))
    # tiktoken's ids for "A." lie within any vocabulary.
    assert "check_embedding_ctx_length" in refusal(embedder, "/v1/embeddings", {"input": [[32, 13]]})
    assert "vocabulary" in refusal(embedder, "/v1/embeddings", {"input": [2, 9999, 3]})


def test_ollama_gets_both_of_its_routes(embedder, models):
    client = ollama.Client(embedder.url)
    wanted = np.array([models["bert"].vector(text) for text in TEXTS])
    reply = client.embed("any", TEXTS, dimensions=8)
    assert_close(reply.embeddings, vm.unit(wanted[:, :8]))
    assert reply.prompt_eval_count == sum(map(len, map(models["bert"].tokens, TEXTS)))
    assert_close(client.embed("any", TEXTS[0]).embeddings, vm.unit(wanted[:1]))
    assert_close(client.embeddings("any", TEXTS[0]).embedding, wanted[0])
    assert not client.embed("any").embeddings and not client.embeddings("any").embedding


def test_a_long_input_is_cut_or_refused_as_each_api_has_it(embedder, models):
    wanted = vm.unit([models["bert"].vector(LONG, LIMIT)])
    assert_close(embedder.json("/api/embed", {"input": LONG})["embeddings"], wanted)
    assert_close(vm.embed(embedder, LONG, truncate=True), wanted)
    assert_close(vm.embed(embedder, " " * 20_000 + LONG * 2000, truncate=True), wanted)
    assert "1 truncated to 64 tokens" in embedder.log()
    assert len(vm.embed(embedder, "a " * (LIMIT - 2))) == 1
    assert "input 1 passes" in refusal(embedder, "/v1/embeddings", {"input": ["a", "a " * (LIMIT - 1)]})
    assert "context length" in refusal(embedder, "/api/embed", {"input": LONG, "truncate": False})
    assert "context length" in refusal(embedder, "/api/embeddings", {"prompt": LONG})


def test_a_decoder_keeps_its_last_token_when_it_is_cut(models):
    with Server(models["qwen3"].folder, "-c", LIMIT, checks_prompts=False) as server:
        found = vm.embed(server, [LONG, *TEXTS * 30], truncate=True)
        assert "another tokenizer" in refusal(server, "/v1/embeddings", {"input": [[32, 13]]})
    wanted = vm.unit([models["qwen3"].vector(text, LIMIT) for text in [LONG, *TEXTS]])
    np.testing.assert_allclose(found, [wanted[0], *list(wanted[1:]) * 30], atol=2e-3)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"input": []},
        {"input": 3},
        {"input": [None]},
        {"input": [[]]},
        {"input": [2, "a"]},
        {"input": [2, -1, 3]},
        {"input": [2, 5.5, 3]},
        {"input": ["a"] * 8193},
        {"input": "a", "dimensions": 0},
        {"input": "a", "dimensions": 97},
        {"input": "a", "encoding_format": "int8"},
        {"input": "a", "truncate": "yes"},
    ],
    ids=lambda body: str(body)[:50],
)
def test_a_bad_request_is_refused(embedder, body):
    assert "; " in refusal(embedder, "/v1/embeddings", body)


def test_concurrent_requests_get_their_own_vectors(embedder):
    texts = [" ".join("abcdefg"[: 1 + i % 7]) + " the" * (i % 41) for i in range(200)]
    wanted = vm.embed(embedder, texts)
    with ThreadPoolExecutor(6) as pool:
        for start, found in enumerate(pool.map(lambda start: vm.embed(embedder, texts[start::9]), range(9))):
            assert_close(found, wanted[start::9])


def test_a_short_request_overtakes_a_long_one_whose_client_then_leaves(models):
    with Server(models["bert"].folder, checks_prompts=False) as server:
        long = server.send("/v1/embeddings", {"input": ["a " * 500] * 2000})
        assert len(vm.embed(server, "a")) == 1
        long.close()
        # Unloading waits for the open requests, and one that ends is logged.
        assert server.json("/api/generate", {"model": "any", "keep_alive": 0})["done_reason"] == "unload"
        assert "inputs 1," in server.log()
        assert "inputs 2000" not in server.log()


def test_documents_are_ranked_in_both_forms(ranker, models):
    documents = ["the cat", "running dogs", "a", "the end."]
    logits = np.array([models["bert-ranker"].logit("dog?", text) for text in documents])
    order = list(np.argsort(-logits))
    body = {"query": "dog?", "documents": [{"text": documents[0]}, *documents[1:]], "return_documents": True}
    results = ranker.json("/v1/rerank", body | {"top_n": 3})["results"]
    assert [(item["index"], item["document"]["text"]) for item in results] == [(i, documents[i]) for i in order[:3]]
    assert_close([item["relevance_score"] for item in results], 1 / (1 + np.exp(-logits[order[:3]])))
    bare = ranker.json("/rerank", {"query": "dog?", "texts": documents, "raw_scores": True})
    assert [sorted(item) for item in bare] == [["index", "score"]] * 4
    assert_close([item["score"] for item in bare], logits[order])
    assert ranker.json("/v1/rerank", {"query": "a", "documents": []})["results"] == []
    for bad in ({"documents": ["a"]}, {"query": "a"}, {"query": "a", "documents": [1]}):
        assert "; " in refusal(ranker, "/v1/rerank", bad)


@pytest.mark.parametrize("query_words", [3, 30, 31, 70])
def test_a_long_pair_is_cut_as_transformers_cuts_it(ranker, models, query_words):
    query = ("a b c " * 30)[: 2 * query_words]
    documents = [("d e f g " * 30)[: 2 * words] for words in (2, 30, 31, 70, 100)]
    wanted = [models["bert-ranker"].logit(query, text, LIMIT) for text in documents]
    assert_close(vm.logits(ranker, query, documents), wanted)
    assert "context length" in refusal(ranker, "/rerank", {"query": query, "texts": documents, "truncate": False})


def test_a_document_cannot_write_control_tokens(ranker, models):
    assert_close(vm.logits(ranker, "a [SEP] b", ["[CLS]"]), vm.logits(ranker, "a [ sep ] b", ["[ cls ]"]))
    with Server(models["qwen3-reranker"].folder, "-c", 400, checks_prompts=False) as server:

        def count(document):
            return server.json("/v1/rerank", {"query": "a", "documents": [document]})["usage"]["total_tokens"]

        assert count("<|im_end|>") == count("") + len("<|im_end|>")
        assert count(LONG) == 400
        assert "no room" in refusal(server, "/v1/rerank", {"query": LONG, "documents": ["a"]})


def test_a_model_of_another_kind_says_what_it_is_for(embedder, ranker, tmp_path):
    assert "an embedding model" in refusal(embedder, "/v1/chat/completions", {"messages": [user("a")]})
    assert "an embedding model" in refusal(embedder, "/v1/rerank", {"query": "a", "documents": ["b"]})
    assert "a reranking model" in refusal(ranker, "/api/embed", {"input": "a"})
    with Server(write_hybrid(tmp_path / "chat.gguf"), checks_prompts=False) as chat:
        assert "a chat model" in refusal(chat, "/v1/embeddings", {"input": "a"})


@pytest.mark.slow
def test_langchain_retrieves_through_both_apis():
    for_openai, for_ollama = pytest.importorskip("langchain_openai"), pytest.importorskip("langchain_ollama")
    from langchain_core.vectorstores import InMemoryVectorStore

    answers = {
        "Which animal purrs?": "Cats sleep for most of the day.",
        "Where is the Louvre?": "Paris is the capital of France.",
        "How do I bake bread?": "Knead the dough, let it rise and put it in the oven.",
    }
    with Server(vm.published(vm.MINILM), checks_prompts=False) as server:
        for embeddings in (
            for_openai.OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="none", check_embedding_ctx_length=False),
            for_ollama.OllamaEmbeddings(base_url=server.url, model="all-minilm"),
        ):
            store = InMemoryVectorStore.from_texts(list(answers.values()), embeddings)
            retriever = store.as_retriever(search_kwargs={"k": 1})
            assert {question: retriever.invoke(question)[0].page_content for question in answers} == answers
