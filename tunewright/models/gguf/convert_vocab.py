"""Write a Hugging Face `tokenizer.json` as a GGUF vocabulary."""

import json
import re
from pathlib import Path
from typing import Any

import gguf

from tunewright.errors import ModelError

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp knows text splitters by name. A wrong one would change tokens silently, so only exact matches count.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_WORDS + r"\p{N}{1,3}" + _REST, "ByteLevel"): "llama-bpe",
    (_WORDS + r"\p{N}" + _REST, "ByteLevel"): "qwen2",
}


def write_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    """Add the tokens, merges, special tokens and chat template found in `folder`."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    sentencepiece = bool(tokenizer["model"].get("byte_fallback"))
    wordpiece = tokenizer["model"].get("type") == "WordPiece"
    kind = "llama" if sentencepiece else "bert" if wordpiece else "gpt2"
    writer.add_tokenizer_model(kind)
    writer.add_tokenizer_pre(_splitter(tokenizer, folder) if kind == "gpt2" else "default")

    texts = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        is_byte = sentencepiece and re.fullmatch(r"<0x[0-9A-F]{2}>", text)
        # WordPiece marks the pieces inside a word, and llama.cpp those that start one.
        texts[index] = text if not wordpiece else text[2:] if text.startswith("##") else "\u2581" + text
        kinds[index] = gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        if added["id"] < size:
            texts[added["id"]] = added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    if sentencepiece:  # its tokens are numbered in merge order, and llama.cpp merges by score
        writer.add_token_scores([-float(index) for index in range(size)])
    special = gguf.SpecialVocab(folder, load_merges=kind == "gpt2", n_vocab=size)
    if "cls" in special.special_token_ids:  # GGUF calls it the start token
        special.special_token_ids.setdefault("bos", special.special_token_ids.pop("cls"))
    special.add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any], folder: Path) -> str:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    name = _SPLITTERS.get(tuple(step.get("pattern", {}).get("Regex", step.get("type")) for step in steps))
    if name is None or tokenizer["model"].get("type") != "BPE":
        raise ModelError(
            f"The tokenizer in {folder} is of a kind that is not converted. "
            "Make a GGUF with llama.cpp's convert_hf_to_gguf.py and pass its path."
        )
    return name
