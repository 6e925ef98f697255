"""From a prompt to tokens, and from tokens to text."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

_CONTROL = 3  # GGUF's type for a special token
_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Refusal(Exception):
    """Why a model or a prompt cannot be run, in words for the user."""


@dataclass
class Text:
    tokenizer: Tokenizer
    template: str | None  # for a chat, in Jinja
    opening: list[int]  # what goes before plain text
    bos: int | None
    stops: list[int]

    @classmethod
    def from_folder(cls, folder: Path, config: dict[str, Any]) -> "Text":
        source = (folder / "tokenizer.json").read_text()
        try:
            tokenizer = Tokenizer.from_str(source)
        except Exception as error:  # tokenizers raises nothing narrower.
            raise ValueError(f"tokenizer.json: {error}") from error
        template = None
        if (file := folder / "chat_template.jinja").exists():
            template = file.read_text()
        elif (file := folder / "tokenizer_config.json").exists():
            template = json.loads(file.read_text()).get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        file = folder / "generation_config.json"
        generation = json.loads(file.read_text()) if file.exists() else {}
        stops = []
        for settings in config, generation:
            if (stop := settings.get("eos_token_id")) is not None:
                stops += stop if isinstance(stop, list) else [stop]
        return cls(tokenizer, template, tokenizer.encode("").ids, config.get("bos_token_id"), stops)

    @classmethod
    def from_gguf(cls, fields: dict[str, Any]) -> "Text":
        about = {name.removeprefix("tokenizer.ggml."): value for name, value in fields.items()}
        kind, tokens = (about["model"], about.get("pre")), about["tokens"]
        splitters = {
            ("gpt2", "smollm"): pre_tokenizers.Digits(individual_digits=True),
            ("gpt2", "llama-bpe"): pre_tokenizers.Split(Regex(_LLAMA3_WORDS), "isolated"),
        }
        if kind not in splitters:
            raise Refusal(f"the file's tokenizer is {kind}, but this runner has {list(splitters)}")
        llama3 = kind[1] == "llama-bpe"
        vocabulary = {token: number for number, token in enumerate(tokens)}
        merges = [tuple(merge.split(" ")) for merge in about["merges"]]
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=llama3))
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not llama3)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([splitters[kind], as_bytes])
        tokenizer.decoder = decoders.ByteLevel()
        types = zip(tokens, about["token_type"], strict=True)
        tokenizer.add_special_tokens([token for token, type in types if type == _CONTROL])
        bos = about.get("bos_token_id")
        opening = [bos] if bos is not None and about.get("add_bos_token", llama3) else []
        stops = [about[name] for name in ("eos_token_id", "eot_token_id") if name in about]
        return cls(tokenizer, fields.get("tokenizer.chat_template"), opening, bos, stops)

    def encode(self, prompt: str, *, chat: bool) -> list[int]:
        """With `chat` and a template, the prompt is a user's message."""
        opening = self.opening
        if chat and self.template:
            opening, prompt = [], self._as_message(self.template, prompt)
        try:
            return [*opening, *self.tokenizer.encode(prompt, add_special_tokens=False).ids]
        except TypeError:
            raise Refusal("the prompt is not valid UTF-8") from None

    def _as_message(self, template: str, prompt: str) -> str:
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        bos, eos = (
            "" if token is None else self.tokenizer.id_to_token(token)
            for token in (self.bos, next(iter(self.stops), None))
        )
        messages = [{"role": "user", "content": prompt}]
        try:
            return str(
                jinja.from_string(template).render(
                    messages=messages, add_generation_prompt=True, bos_token=bos, eos_token=eos
                )
            )
        except TemplateError as error:
            raise Refusal(f"the model's chat template fails ({error}); try --raw") from error

    def stream(self, tokens: Iterable[int]) -> Iterator[str]:
        """Text as soon as it is whole: one character may take several tokens."""
        decoder = decoders.DecodeStream(skip_special_tokens=True)
        for token in tokens:
            yield decoder.step(self.tokenizer, token) or ""
