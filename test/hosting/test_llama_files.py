"""examples/llama reads a folder as transformers does and a GGUF file as llama.cpp does, or refuses.

A test that takes `reader` holds the runner and llama.cpp, where that is installed, to one value.
"""

import json
import struct
import time

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import transformers
from tokenizers import pre_tokenizers

import infiniop
from benchmarks.suites.decoder.convert import write_gguf
from llama.checkpoint import load

from .tiny_llama import (
    CONTEXT,
    F16_ERROR,
    F32_ERROR,
    HIDDEN,
    LLAMA3,
    PROMPTS,
    TOKENS,
    VOCABULARY,
    assert_close,
    logits_of,
    refusal,
    trained_tokenizer,
    write_tiny,
)

NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4
SLIDING = {"use_sliding_window": True, "sliding_window": 7}
LAYER_TYPES = ["sliding_attention", "full_attention"]


def edit_json(file, changes):
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))


def edit_safetensors(folder, changes):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors") | changes
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    safetensors.numpy.save_file(kept, folder / "model.safetensors")


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def edit_gguf(path, keys=(), tensors=(), **options):
    """Rewrites an F32 file, with the output matrix last. None removes a key or a tensor."""
    reader = gguf.GGUFReader(path)
    keys = {k: f.contents() for k, f in reader.fields.items() if "GGUF" not in k} | dict(keys)
    tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors} | dict(tensors)
    path.unlink()
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture"), **options)
    for key, value in keys.items():
        if type(value) is int and value >= 0:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name in sorted(tensors, key=lambda name: name == "output.weight"):
        if tensors[name] is not None:
            writer.add_tensor(name, tensors[name])
    save(writer)
    return path


@pytest.fixture
def folder(tmp_path):
    return write_tiny(tmp_path).path


@pytest.fixture
def model(tmp_path):
    return write_tiny(tmp_path, "gguf")


@pytest.mark.parametrize("name", ["absent", "absent.gguf", ""])
def test_a_missing_model_is_named(tmp_path, name):
    assert str(tmp_path / name) in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["model.gguf", "model.safetensors", "config.json", "tokenizer.json"]
)
def test_a_truncated_file_is_refused(model, tmp_path, name):
    path, data = model.path if name == "model.gguf" else tmp_path, (tmp_path / name).read_bytes()
    for kept in 0, 0.0001, 0.005, 0.5, 0.999:
        (tmp_path / name).write_bytes(data[: int(kept * len(data))])
        assert f"cannot read {path}" in refusal(path)


class TestFolder:
    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ({"model_type": "mamba", "state_size": 16}, "model_type is 'mamba'"),
            ({"model_type": None}, "does not state model_type"),
            ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
            ({"mlp_bias": True}, "mlp_bias is True"),
            ({"is_causal": False}, "is_causal is False"),
            ({"sliding_window": 8}, "states sliding_window"),
            ({"model_type": "mistral", "sliding_window": 0}, "sliding_window is 0"),
            ({"model_type": "qwen2", "layer_types": ["full_attention"]}, "layer_types is 1"),
            ({"model_type": "qwen3", "layer_types": ["sliding_attention"] * 2}, "is 'sliding_att"),
            ({"model_type": "qwen3", "attention_bias": True}, "attention_bias is True"),
            ({"quantization_config": {"quant_method": "fp8"}}, "states quantization_config"),
            ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
            (
                {"rope_parameters": {"rope_type": "default"}, "rope_scaling": {"type": "yarn"}},
                "'yarn'",
            ),
            ({"rope_scaling": LLAMA3 | {"attention_factor": 2}}, "states attention_factor"),
            ({"rope_scaling": LLAMA3 | {"factor": -8}}, "factor is -8"),
            ({"rope_theta": -1}, "rope_theta is -1"),
            ({"rms_norm_eps": float("nan")}, "rms_norm_eps is nan"),
            ({"eos_token_id": "</s>"}, "eos_token_id is ['</s>']"),
            ({"num_attention_heads": 0}, "num_attention_heads is 0"),
            ({"num_key_value_heads": 3}, "3 KV heads"),
            ({"num_hidden_layers": 0}, "layers is 0"),
            ({"num_hidden_layers": 1}, "has the tensor model.layers.1."),
            ({"num_hidden_layers": 2**40}, "no tensor model.layers.2."),
            ({"max_position_embeddings": None}, "does not state max_position_embeddings"),
            ({"head_dim": 2**31}, "q_proj.weight has the shape (128, 64)"),
            ({"vocab_size": 300}, "embed_tokens.weight has the shape"),
            ({"tie_word_embeddings": False}, "no tensor lm_head.weight"),
        ],
    )
    def test_a_key_is_refused_by_name(self, tmp_path, change, words):
        assert words in refusal(write_tiny(tmp_path, tied=True, **change).path)

    @pytest.mark.parametrize(
        ("name", "type", "words"),
        [
            ("lm_head.weight", ml_dtypes.float8_e4m3fn, "lm_head.weight is 'F8_E4M3'"),
            ("lm_head.weight", np.int8, "lm_head.weight is 'I8'"),
            ("lm_head.weight_scale", np.float32, "has the tensor lm_head.weight_scale"),
        ],
    )
    def test_a_tensor_is_refused_by_name(self, folder, name, type, words):
        edit_safetensors(folder, {name: np.ones((VOCABULARY, HIDDEN), type)})
        assert words in refusal(folder)

    def test_a_file_is_refused_by_name(self, folder):
        (folder / "model.safetensors").rename(folder / "model_old.safetensors")
        assert "has no model.safetensors" in refusal(folder)
        (folder / "tokenizer.json").unlink()
        assert "has no tokenizer.json" in refusal(folder)
        edit_json(folder / "adapter_config.json", {})
        assert "adapter_config.json" in refusal(folder)
        edit_json(folder / "generation_config.json", {"stop_strings": ["\n"]})
        assert "generation_config.json states stop_strings" in refusal(folder)

    def test_what_has_no_bearing_changes_nothing(self, tmp_path):
        notes = {"_name_or_path": "x", "unsloth_fixed": True, "sliding_window": None, "top_k": 3}
        model = write_tiny(tmp_path, **notes)
        edit_safetensors(tmp_path, {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8)})
        stray = {"model.norm.weight": np.zeros(HIDDEN, np.float32)}
        safetensors.numpy.save_file(stray, tmp_path / "model_old.safetensors")
        index = {"weight_map": dict.fromkeys(stray, "model_old.safetensors")}
        edit_json(tmp_path / "model.safetensors.index.json", index)
        assert_close(logits_of(tmp_path), model.logits(TOKENS), F32_ERROR)

    def test_f64_can_be_converted(self, tmp_path):
        model = write_tiny(tmp_path)
        edit_safetensors(tmp_path, model.weights)
        assert_close(logits_of(tmp_path), model.logits(TOKENS), F32_ERROR)

    def test_the_heads_need_not_divide_the_hidden_size(self, tmp_path):
        write_tiny(tmp_path, num_attention_heads=6)
        for name, w in safetensors.numpy.load_file(tmp_path / "model.safetensors").items():
            if "q_proj" in name or "o_proj" in name:
                edit_safetensors(tmp_path, {name: w[:96, :96].copy()})
        assert load(str(tmp_path)).sizes.heads == 6

    def test_an_index_names_the_shards(self, tmp_path):
        model = write_tiny(tmp_path)
        tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
        (tmp_path / "model.safetensors").rename(tmp_path / "model_old.safetensors")
        files = {name: f"{number % 2}.safetensors" for number, name in enumerate(tensors)}
        for file in set(files.values()):
            shard = {name: tensors[name] for name in files if files[name] == file}
            safetensors.numpy.save_file(shard, tmp_path / file)
        index = tmp_path / "model.safetensors.index.json"
        edit_json(index, {"weight_map": files})
        assert_close(logits_of(tmp_path), model.logits(TOKENS), F32_ERROR)
        edit_json(index, {"weight_map": files | {"lm_head.weight": "model_old.safetensors"}})
        assert "two of the model's files hold" in refusal(tmp_path)
        edit_json(tmp_path / "config.json", {"transformers_weights": "model_old.safetensors"})
        assert_close(logits_of(tmp_path), model.logits(TOKENS), F32_ERROR)

    @pytest.mark.peers
    @pytest.mark.parametrize(
        ("change", "generation"),
        [
            ({"tie_word_embeddings": True, "eos_token_id": [1, 7]}, None),
            ({"rope_scaling": {"type": "linear", "factor": 4.0}}, {"eos_token_id": [5, 6]}),
            ({"rope_parameters": LLAMA3 | {"rope_theta": 90.0}}, {"temperature": 1.0}),
            ({"rope_parameters": {"rope_theta": 90.0}, "rope_scaling": LLAMA3}, None),
            ({"rope_scaling": LLAMA3, "original_max_position_embeddings": 20}, None),
            ({"model_type": "mistral"}, None),
            ({"model_type": "mistral", "sliding_window": None}, None),
            ({"model_type": "mistral", "sliding_window": 7}, None),
            ({"model_type": "qwen2", "sliding_window": 7, "max_window_layers": 0}, None),
            ({"model_type": "qwen2", **SLIDING, "max_window_layers": 1}, None),
            ({"model_type": "qwen3", "tie_word_embeddings": True}, None),
            ({"model_type": "qwen3", **SLIDING}, None),
            ({"model_type": "qwen3", **SLIDING, "layer_types": LAYER_TYPES}, None),
        ],
    )
    def test_the_logits_and_the_stops_are_transformers(self, torch, tmp_path, change, generation):
        write_tiny(tmp_path, **change)
        if generation:
            edit_json(tmp_path / "generation_config.json", generation)
        theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).requires_grad_(False)
        assert_close(
            logits_of(tmp_path), theirs(torch.tensor([TOKENS])).logits[0].numpy(), F32_ERROR
        )
        stops = theirs.generation_config.eos_token_id
        assert load(str(tmp_path)).text.stops == set(np.ravel(stops or []))

    @pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3"])
    def test_what_transformers_saves_is_understood(self, tmp_path, family):
        folder = write_tiny(tmp_path, model_type=family).path
        expected, config = logits_of(folder), transformers.AutoConfig.from_pretrained(folder)
        config.to_json_file(folder / "config.json", use_diff=False)
        transformers.GenerationConfig.from_model_config(config).save_pretrained(folder)
        np.testing.assert_array_equal(logits_of(folder), expected)

    @pytest.mark.parametrize("kind", [None, "GPT2Tokenizer", "PreTrainedTokenizerFast"])
    def test_the_tokens_are_those_of_the_stated_class(self, folder, kind):
        added = {str(VOCABULARY): {"content": "<think>", "special": False}}
        edit_json(
            folder / "tokenizer_config.json",
            {"tokenizer_class": kind, "added_tokens_decoder": added},
        )
        theirs, text = transformers.AutoTokenizer.from_pretrained(folder), load(str(folder)).text
        for prompt in *PROMPTS, "<think>  1":
            assert text.encode(prompt, chat=False) == theirs.encode(prompt)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_a_template_has_what_transformers_gives_it(tmp_path, form):
    parts = {
        "{{ strftime_now('%Y')[:2] }}": time.strftime("%Y")[:2],
        "{% generation %}a{% endgeneration %}": "a",
        "{% if tools is not none %}tools{% endif %}": "",
        "{{ messages | tojson }}": '[{"role": "user", "content": "<é>"}]',
        "{{ eos_token }}": "</s>",
    }
    path, template = write_tiny(tmp_path, form).path, "".join(parts)
    if form == "gguf":
        edit_gguf(path, {"tokenizer.chat_template": template})
    else:
        edit_json(path / "config.json", {"eos_token_id": [7, 1]})
        (path / "chat_template.jinja").write_text(template)
    expected = trained_tokenizer().encode("".join(parts.values())).ids
    assert load(str(path)).text.encode("<é>", chat=True) == expected


class Ours:
    def __init__(self, path):
        self.path, self.text = path, load(str(path)).text
        self.stops = self.text.stops

    def logits(self):
        return logits_of(self.path)

    def encode(self, prompt):
        return self.text.encode(prompt, chat=False)

    def decode(self, tokens):
        return "".join(self.text.stream(tokens))


class LlamaCpp:
    def __init__(self, path):
        llama_cpp = pytest.importorskip("llama_cpp")
        self.model = llama_cpp.Llama(
            str(path), n_ctx=CONTEXT, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False
        )
        vocabulary = llama_cpp.llama_model_get_vocab(self.model.model)
        tokens = range(self.model.n_vocab())
        self.stops = {token for token in tokens if llama_cpp.llama_vocab_is_eog(vocabulary, token)}

    def logits(self):
        self.model.eval(TOKENS)
        return self.model.scores[: len(TOKENS)]

    def encode(self, prompt):
        return self.model.tokenize(prompt.encode(), special=True)

    def decode(self, tokens):
        return self.model.detokenize(tokens).decode()


@pytest.fixture(params=[Ours, LlamaCpp])
def reader(request):
    return request.param


def with_vocabulary(path, added, merges=("a b",), *, without="", **keys):
    """Gives the file tokens for the bytes, the merges and `added`, a type for each spelling."""
    usual = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set(without))
    usual += [merge.replace(" ", "") for merge in merges]
    types = {"<bos>": CONTROL, "<stated>": CONTROL} | dict.fromkeys(usual, NORMAL) | added
    keys = {
        "tokens": list(types),
        "token_type": list(types.values()),
        "merges": list(merges),
    } | keys
    tensors = {
        "token_embd.weight": np.ones((len(types), HIDDEN), np.float32),
        "output.weight": None,
    }
    edit_gguf(path, {f"tokenizer.ggml.{key}": value for key, value in keys.items()}, tensors)
    return list(types)


class TestGGUF:
    @pytest.mark.parametrize(
        ("key", "value", "words"),
        [
            ("general.architecture", "mamba", "architecture is 'mamba'"),
            ("general.type", "adapter", "type is 'adapter'"),
            ("llama.expert_count", 8, "expert_count is 8"),
            ("llama.attention.causal", False, "causal is False"),
            ("llama.attention.scale", 0.5, "states llama.attention.scale"),
            ("llama.rope.scaling.type", "yarn", "type is 'yarn'"),
            ("llama.rope.scaling.attn_factor", 2.0, "attn_factor is 2.0"),
            ("llama.rope.scaling.factor", -4.0, "factor is -4.0"),
            ("llama.rope.freq_base", -500.0, "freq_base is -500.0"),
            ("llama.rope.dimension_count", 8, "dimension_count is 8"),
            ("llama.attention.value_length", 8, "value_length is 8"),
            ("llama.attention.key_length", 2**31, "attn_q.weight has the shape (128, 64)"),
            ("llama.attention.head_count", [8, 8], "head_count is [8, 8]"),
            ("llama.embedding_length", 2**31, "token_embd.weight has the shape"),
            ("llama.feed_forward_length", 128, "ffn_gate.weight has the shape"),
            ("llama.block_count", 2**31, "no tensor blk.2."),
            ("llama.block_count", 1, "has the tensor blk.1."),
            ("llama.context_length", None, "does not state llama.context_length"),
            ("tokenizer.ggml.model", "llama", "model is 'llama'"),
            ("tokenizer.ggml.model", None, "does not state tokenizer.ggml.model"),
            ("tokenizer.ggml.pre", "tekken", "pre is 'tekken'"),
            ("tokenizer.ggml.add_eos_token", True, "add_eos_token is True"),
            ("tokenizer.ggml.suppress_tokens", [3], "states tokenizer.ggml.suppress_tokens"),
            ("tokenizer.ggml.eos_token_id", 304, "eos_token_id is 304"),
            ("tokenizer.ggml.token_type", [1], "1 token types"),
            ("tokenizer.ggml.tokens", ["a"] * VOCABULARY, "1 of them distinct"),
        ],
    )
    def test_a_key_is_refused_by_name(self, model, key, value, words):
        assert words in refusal(edit_gguf(model.path, {key: value}))

    @pytest.mark.parametrize(
        ("name", "tensor", "words"),
        [
            ("blk.0.attn_q.bias", np.ones(128, np.float32), "has the tensor blk.0.attn_q.bias"),
            ("blk.1.attn_norm.weight", np.ones(1, np.float32), "has the shape (1,)"),
            ("output_norm.weight", np.ones(HIDDEN, np.int32), "output_norm.weight is 'I32'"),
            ("rope_freqs.weight", np.zeros(8, np.float32), "rope_freqs.weight holds"),
        ],
    )
    def test_a_tensor_is_refused_by_name(self, model, name, tensor, words):
        assert words in refusal(edit_gguf(model.path, tensors={name: tensor}))

    def test_another_familys_token_is_refused_by_name(self, model):
        with_vocabulary(model.path, {"<|call|>": CONTROL})
        assert "has the token <|call|>" in refusal(model.path)

    def test_the_length_of_a_list_is_not_believed(self, model):
        key, data = b"tokenizer.ggml.token_type", bytearray(model.path.read_bytes())
        struct.pack_into("<Q", data, data.index(key) + len(key) + 8, 2**40)
        model.path.write_bytes(data)
        assert f"claims {2**40} entries" in refusal(model.path)

    def test_a_big_endian_file_is_refused(self, model):
        assert "big-endian" in refusal(edit_gguf(model.path, endianess=gguf.GGUFEndian.BIG))

    def test_a_big_endian_block_is_refused(self, tmp_path):
        block = np.frombuffer(struct.pack(">e32b", 1, *[127] * 32), np.uint8)
        writer = gguf.GGUFWriter(tmp_path / "big.gguf", "llama", endianess=gguf.GGUFEndian.BIG)
        writer.add_tensor("w", block, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
        save(writer)
        with pytest.raises(infiniop.Error, match="big-endian"):
            infiniop.QuantizedArray.from_gguf(gguf.GGUFReader(tmp_path / "big.gguf").tensors[0])

    @pytest.mark.parametrize(
        ("keys", "slowed"),
        [
            ({"scale_linear": 4.0}, 4),
            ({"scaling.factor": 4.0}, 4),
            ({"scaling.factor": 2.0, "scale_linear": 4.0, "scaling.type": "linear"}, 2),
            ({"scaling.factor": 0.0, "scale_linear": 4.0}, 1),
            ({"scaling.factor": 4.0, "scaling.type": "none"}, 1),
        ],
    )
    def test_linear_rope_scaling(self, model, reader, keys, slowed):
        notes = {"general.name": "Tiny", "quantize.imatrix.file": "x", "somebody.note": 1}
        edit_gguf(model.path, {f"llama.rope.{key}": value for key, value in keys.items()} | notes)
        assert_close(reader(model.path).logits(), model.logits(TOKENS, slowed), F16_ERROR)

    @pytest.mark.parametrize("family", ["qwen2", "qwen3"])
    def test_another_family_gives_what_its_folder_gives(self, tmp_path, reader, family):
        # llama.cpp's Qwen2 has heads that are together as wide as the model.
        write_tiny(tmp_path, model_type=family, num_attention_heads=4)
        for name, w in safetensors.numpy.load_file(tmp_path / "model.safetensors").items():
            if "q_proj" in name or "o_proj" in name:
                edit_safetensors(tmp_path, {name: w[(np.s_[:HIDDEN],) * w.ndim].copy()})
        write_gguf(tmp_path, tmp_path / "model.gguf", lambda _: "F32")
        assert_close(reader(tmp_path / "model.gguf").logits(), logits_of(tmp_path), F16_ERROR)

    @pytest.mark.parametrize(("most", "parts"), [(20, 2), (8, 3)], ids=["output alone", "three"])
    def test_a_split_file_is_read_whole(self, model, tmp_path, reader, most, parts):
        edit_gguf(model.path, split_max_tensors=most)
        first = tmp_path / f"model-00001-of-0000{parts}.gguf"
        assert_close(reader(first).logits(), model.logits(TOKENS), F16_ERROR)

    def test_the_parts_must_be_all_there_and_in_order(self, model, tmp_path):
        edit_gguf(model.path, split_max_tensors=10)
        first, second, third = sorted(tmp_path.glob("*.gguf"))
        assert "give the one named *-00001-of-00003.gguf" in refusal(second)
        third.rename(tmp_path / "aside")
        assert third.name in refusal(first)
        third.write_bytes(second.read_bytes())
        assert f"{third.name}: split.no is 1" in refusal(first)

    def test_added_tokens_are_whole_and_only_the_users_are_shown(self, model, reader):
        added = {
            "<think>": USER_DEFINED,
            "<c>": CONTROL,
            "<u>": UNKNOWN,
            "</s>": NORMAL,
            "<PRE>": NORMAL,
        }
        tokens = with_vocabulary(model.path, added | {"<n>": NORMAL})
        text = reader(model.path)
        ids = text.encode("".join(added) + "<n>")
        assert [tokens[id] for id in ids] == [*added, "<", "n", ">"]
        assert text.decode(ids) == "<think><n>"

    @pytest.mark.parametrize(
        ("keys", "expected"),
        [
            ({"pre": "smollm"}, "1 2 3 4 Ġ a b c Ġ ! !"),
            ({"pre": "smollm", "add_bos_token": True}, "<bos> 1 2 3 4 Ġ a b c Ġ ! !"),
            ({"pre": "qwen2", "add_bos_token": None}, "1 2 3 4 Ġ a b c Ġ ! !"),
            ({"pre": "llama-bpe", "add_bos_token": False}, "12 3 4 Ġabc Ġ ! !"),
            *(
                ({"pre": pre, "add_bos_token": None, "token_type": None}, "<bos> 12 3 4 Ġabc Ġ ! !")
                for pre in ("llama3", "llama-v3", "falcon3")
            ),
        ],
    )
    def test_each_kind_of_tokenizer(self, model, reader, keys, expected):
        # No merge makes the added word, and no token stands for the byte 4.
        merges = "1 2", "3 4", "! !"
        tokens = with_vocabulary(model.path, {"Ġabc": NORMAL}, merges, without="Ą", **keys)
        assert [tokens[id] for id in reader(model.path).encode("1234 abc !\4!")] == expected.split()

    @pytest.mark.parametrize(
        ("keys", "others"),
        [
            ({}, ["<stated>", "<reponame>"]),
            ({"eom_token_id": 0, "fim_rep_token_id": 2}, ["<stated>", "<bos>", "!"]),
            ({"eos_token_id": None, "token_type": None}, ["*", "<reponame>"]),
        ],
    )
    def test_the_stops(self, model, reader, keys, others):
        ends = """<|eot_id|> <|eom_id|> <|end_of_text|> <|endoftext|> <|im_end|> <|ifm|im_end|>
            <|end|> <|eot|> <|return|> <|flush|> </s> <eos> <EOT> _<EOT> [EOT] [EOS] [e~[ <turn|>
            <end_of_turn> <end_of_utterance> <\uff5cend▁of▁sentence\uff5c> <|file_sep|> <PAD>"""
        added = dict.fromkeys([*ends.split(), "<reponame>", "<|im_start|>", "<PRE>"], CONTROL)
        tokens = with_vocabulary(model.path, added, pre="llama-bpe", **keys)
        assert {tokens[id] for id in reader(model.path).stops} == {*ends.split(), *others}

    @pytest.mark.parametrize("template", ["{{ bos_token }}x", "x"])
    def test_a_chat_opens_with_one_bos(self, model, template):
        tokens = with_vocabulary(model.path, {}, add_bos_token=True, token_type=None)
        text = load(str(edit_gguf(model.path, {"tokenizer.chat_template": template}))).text
        assert [tokens[id] for id in text.encode("", chat=True)] == ["<bos>", "x"]

    @pytest.mark.parametrize("pre", ["smollm", "llama-bpe", "qwen2"])
    def test_random_text_has_llama_cpps_tokens(self, model, rng, pre):
        # Every pair of these bytes has a merge, so the tokens show where the words end.
        letters = "asSlL'12!ĠĊčĉÂ½Å¿ł"
        merges = [f"{a} {b}" for a in letters for b in letters]
        with_vocabulary(model.path, {"<think>": USER_DEFINED}, merges, pre=pre)
        theirs, ours = LlamaCpp(model.path), Ours(model.path)
        pieces = [*"asSlL''12!   \n\r\t½\u017f\xa0光🌈", "<think>", "<bos>"]
        for _ in range(500):
            prompt = "".join(rng.choice(pieces, 12))
            assert ours.encode(prompt) == theirs.encode(prompt), prompt
