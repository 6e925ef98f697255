"""From a prompt to tokens, and from tokens to text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenizers.decoders import DecodeStream

from .settings import Refusal


@dataclass
class Text:
    tokenizer: Any  # one of transformers'
    stops: set[int]
    # These are for GGUF. A folder's tokenizer holds them itself.
    opening: list[int] = field(default_factory=list)  # what every prompt starts with
    variables: dict[str, str] = field(default_factory=dict)  # for the chat template

    def encode(self, prompt: str, *, chat: bool) -> list[int]:
        """With `chat` and a template, the prompt is a user's message."""
        try:
            prompt.encode()
        except UnicodeError:
            raise Refusal("the prompt is not valid UTF-8") from None
        chat = chat and bool(self.tokenizer.chat_template)
        text = self._as_message(prompt) if chat else prompt
        return [*self.opening, *self.tokenizer.encode(text, add_special_tokens=not chat)]

    def _as_message(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **self.variables
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise Refusal(f"the model's chat template fails ({error}); try --raw") from error
        return text.removeprefix(self.variables["bos_token"]) if self.opening else text

    def stream(self, tokens: Iterable[int]) -> Iterator[str]:
        """Text as soon as it is whole: one character may take several tokens."""
        decoder = DecodeStream(skip_special_tokens=True)
        for token in tokens:
            yield decoder.step(self.tokenizer.backend_tokenizer, token) or ""
