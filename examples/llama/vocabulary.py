"""A GGUF file's tokenizer and stop tokens, as llama.cpp reads them.

transformers can build one too, but not with llama.cpp's words, added tokens or stops.
"""

import transformers
from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers

from .settings import Refusal, Settings
from .text import Text

_LLAMA3_WORDS = (
    r"'(?:[sS]|[tT]|[rR][eE]|[vV][eE]|[mM]|[lL][lL]|[dD])|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_WORDS = {"smollm": r"\p{N}", "qwen2": _LLAMA3_WORDS.replace("{1,3}", "")}
_DEFAULT_ID = 11  # of the first and the last token of a text, if the file names none

# Whatever their stated type, tokens with these spellings are control tokens that end an answer.
_ENDS = """<|eot_id|> <|eom_id|> <|end_of_text|> <|endoftext|> <|im_end|> <|ifm|im_end|> <|end|>
    <|eot|> <|return|> <|flush|> </s> <eos> <EOT> _<EOT> [EOT] [EOS] [e~[ <turn|> <end_of_turn>
    <end_of_utterance> <\uff5cend▁of▁sentence\uff5c>"""
# If the file gives no id for one of these roles, the token so spelt has it, and is a control token.
_ROLES = {
    "fim_pre": "<|fim_prefix|> <fim-prefix> <fim_prefix> <|code_prefix|> <|prefix|> <PRE>",
    "fim_suf": "<|fim_suffix|> <fim-suffix> <fim_suffix> <|code_suffix|> <|suffix|> <SUF>",
    "fim_mid": "<|fim_middle|> <fim-middle> <fim_middle> <|code_middle|> <|middle|> <MID>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <fim-repo> <|repo_name|> <reponame> <REPO>",
    "fim_sep": "<|file_sep|>",
}
_ENDING_ROLES = "eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"
# These mark other families' vocabularies, for which llama.cpp has further rules.
_FOREIGN = "<|call|>", "<|calls|>", "<|channel|>", "<|tool_response>", "<|plamo:eos|>"


def _byte_pairs(ids: dict[str, int], merges: list[str], kind: str) -> Tokenizer:
    pairs = [tuple(merge.split(" ")) for merge in merges]
    tokenizer = Tokenizer(models.BPE(ids, pairs, ignore_merges=kind not in _WORDS))
    words = pre_tokenizers.Split(Regex(_WORDS.get(kind, _LLAMA3_WORDS)), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "smollm")
    # A byte that has no token is dropped, but its neighbours must not merge.
    absent = set(pre_tokenizers.ByteLevel.alphabet()) - ids.keys()
    gaps = [pre_tokenizers.Split(byte, "removed") for byte in absent]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes, *gaps])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def read_text(fields: Settings) -> Text:
    tokens = fields["tokenizer.ggml.tokens"]
    types = fields.get("tokenizer.ggml.token_type", [TokenType.NORMAL] * len(tokens))
    ids = {token: number for number, token in enumerate(tokens)}
    if not len(tokens) == len(ids) == len(types):
        counts = f"{len(tokens)} tokens, {len(ids)} of them distinct, and {len(types)} token types"
        raise Refusal(f"{fields.file} has {counts}")
    for token in ids.keys() & _FOREIGN:
        raise Refusal(f"{fields.file} has the token {token}, whose rules this runner does not know")

    roles = {"bos": _DEFAULT_ID, "eos": _DEFAULT_ID}
    ends = ids.keys() & _ENDS.split()
    control = set(ends)
    for role in "bos", "eos", "eot", "eom", *_ROLES:
        if (key := f"tokenizer.ggml.{role}_token_id") in fields:
            roles[role] = fields[key]
            if roles[role] not in range(len(tokens)):
                raise Refusal(f"{fields.file}: {key} is {fields[key]}, of {len(tokens)} tokens")
        elif spelt := ids.keys() & _ROLES.get(role, "").split():
            roles[role] = ids[min(spelt)]  # Of several, llama.cpp takes any.
            control.add(min(spelt))
    stops = {ids[token] for token in ends} | {roles[r] for r in _ENDING_ROLES if r in roles}

    kind = fields["tokenizer.ggml.pre"]
    llama3 = kind not in _WORDS
    tokenizer = _byte_pairs(ids, fields["tokenizer.ggml.merges"], kind)
    whole = []
    for token, type in zip(tokens, types, strict=True):
        hidden = token in control or type in (TokenType.CONTROL, TokenType.UNKNOWN)
        if hidden or type == TokenType.USER_DEFINED:
            whole.append(AddedToken(token, special=hidden, normalized=False))
    tokenizer.add_tokens(whole)
    template = fields.get("tokenizer.chat_template")
    return Text(
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template),
        stops,
        opening=[roles["bos"]] if fields.get("tokenizer.ggml.add_bos_token", llama3) else [],
        variables={f"{role}_token": tokens[roles[role]] for role in ("bos", "eos")},
    )
