"""Text to token ids, as each model saw it in training."""

import string
import threading
from collections.abc import Callable
from pathlib import Path

from lookalike.errors import ModelError, UsageError, cause
from lookalike.progress import log

TOKENIZER_FILES = ("spiece.model", "tokenizer.model", "tokenizer.json")  # the first two load much faster
_MAX_CHARACTERS = 10_000  # far more than fits any model's tokens
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Tokenizer:
    def __init__(self, folder: Path, length: int) -> None:
        path = next((folder / name for name in TOKENIZER_FILES if (folder / name).exists()), None)
        if path is None:
            raise ModelError(f"{folder} cannot take text: it has none of {', '.join(TOKENIZER_FILES)}")
        try:
            self._encode, self._pad = _json(path) if path.suffix == ".json" else _sentencepiece(path)
        except Exception as error:  # tokenizers raises the bare class
            raise ModelError(f"{path} cannot be read: {cause(error)}. Get that file again") from None
        self._length = length
        self._first_cut = threading.Lock()  # taken once, so that bulk jobs give one notice

    def __call__(self, text: str, in_bulk: bool = False) -> tuple[list[int], int]:
        """The padded ids, and the place of the end token among them."""
        if not isinstance(text, str):
            raise UsageError(f"a text is a str, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"the text {text[:60]!a} is not valid UTF-8") from None
        *ids, end = self._encode(" ".join(text[:_MAX_CHARACTERS].lower().split()))
        if len(ids) >= self._length or len(text) > _MAX_CHARACTERS:
            if not in_bulk or self._first_cut.acquire(blocking=False):
                more = ", as other long ones will be" if in_bulk else ""
                log.warning("The text %r… was cut to the model's %d tokens%s", text[:40], self._length, more)
            del ids[self._length - 1 :]
        padding = [end if self._pad is None else self._pad] * (self._length - len(ids) - 1)
        return [*ids, end, *padding], len(ids)


def _sentencepiece(path: Path) -> tuple[Callable[[str], list[int]], int | None]:
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_proto=path.read_bytes())
    if path.name == "spiece.model":  # the first SigLIP: no punctuation, and the end token pads
        return lambda text: pieces.encode(text.translate(_NO_PUNCTUATION), add_eos=True), None
    return lambda text: pieces.encode(text, add_eos=True), pieces.pad_id()


def _json(path: Path) -> tuple[Callable[[str], list[int]], int | None]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "<eos>" in a query is text
    pads_with_end = tokenizer.encode("").tokens[-1] != "<eos>"  # all but SigLIP 2
    return lambda text: tokenizer.encode(text).ids, None if pads_with_end else tokenizer.token_to_id("<pad>")
