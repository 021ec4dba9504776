"""Turn a model's name into a GGUF file on this machine."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path

from tunewright.errors import ModelError, one_line
from tunewright.files import cache_dir

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
_NAMES = "Give a .gguf path, a folder of safetensors, hf:owner/repo[/file.gguf], or provider/model."
_SOURCES = [
    "config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "chat_template.*",
    "model*.safetensors",
    "1_Pooling/*",
]
_SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$")


def is_local_name(name: str) -> bool:
    """Whether `name` means a model to run in this process, rather than a hosted one."""
    return (
        name.startswith(("hf:", ".", "/", "~"))
        or name.lower().endswith(".gguf")
        or "/" not in name
        or Path(name).exists()
    )


def locate(name: str, architecture: str = "llama") -> Path:
    """The GGUF file for `name`, downloaded first if need be, and converted from safetensors of `architecture`."""
    path = _from_hub(name, architecture) if name.startswith("hf:") else Path(name).expanduser()
    if path.is_file():
        return path
    if not path.is_dir():
        raise ModelError(f"There is no model at {name}. {_NAMES}")
    if any(path.glob("*.safetensors")):
        return _converted(path, architecture)
    return path / _choose_gguf([file.name for file in path.iterdir()], name)


def content_hash(path: Path) -> str:
    """A digest of the model's bytes, read again only when a file changes."""
    shards = sorted(path.parent.glob(_SHARD.sub(r"-*\1", path.name))) if _SHARD.search(path.name) else [path]
    return _hash_files(_stamps(shards))


def _stamps(files: list[Path]) -> tuple[tuple[Path, int, int], ...]:
    return tuple((file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@lru_cache(maxsize=32)
def _hash_files(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    import xxhash

    digest = xxhash.xxh3_128()
    for file, *_ in stamps:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _converted(folder: Path, architecture: str) -> Path:
    sources = sorted(file for pattern in _SOURCES for file in folder.glob(pattern))
    target = cache_dir() / "models" / f"{hashlib.sha256(repr(_stamps(sources)).encode()).hexdigest()[:24]}.gguf"
    if not target.exists():
        from filelock import FileLock

        from tunewright.models.gguf.convert import convert

        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                convert(folder, target, architecture)
    return target


def _choose_gguf(files: list[str], name: str) -> str:
    models = sorted(
        {_SHARD.sub(r"-00001\1", file) for file in files if file.endswith(".gguf") and "mmproj" not in file}
    )
    if not models:
        raise ModelError(f"{name} holds neither a GGUF file nor safetensors. {_NAMES}")
    preferred = [file for file in models if "q8_0" in file.lower()] or models
    if len(preferred) > 1:
        raise ModelError(f"{name} holds several models ({', '.join(models)}). Name one, as in {name}/{preferred[0]}.")
    return preferred[0]


def _from_hub(name: str, architecture: str) -> Path:
    import huggingface_hub as hub

    parts = name.removeprefix("hf:").split("/", 2)
    if len(parts) < 2 or not all(parts) or (len(parts) == 3 and not parts[2].endswith(".gguf")):
        raise ModelError(f"{name} is not a model name. {_NAMES}")
    repo, file = "/".join(parts[:2]), "".join(parts[2:])
    # A note of where the download went lets later runs start without asking the Hub anything.
    note = cache_dir() / "hub" / hashlib.sha256(name.encode()).hexdigest()[:24]
    if note.exists() and (known := Path(note.read_text("utf-8"))).is_file():
        return known
    try:
        listing = [] if file else hub.list_repo_files(repo)
        if any(entry.endswith(".safetensors") for entry in listing):
            from tunewright.models.gguf.convert import check_convertible

            check_convertible(
                json.loads(Path(hub.hf_hub_download(repo, "config.json")).read_bytes()), name, architecture
            )
            path = _converted(Path(hub.snapshot_download(repo, allow_patterns=_SOURCES)), architecture)
        else:
            file = file or _choose_gguf(listing, name)
            path = Path(hub.snapshot_download(repo, allow_patterns=_SHARD.sub(r"-*\1", file))) / file
    except ModelError:
        raise
    except Exception as error:  # the Hub's client lets its HTTP library's errors through
        raise ModelError(
            f"{name} could not be downloaded ({one_line(error)[:160]}). "
            "Check the name and your connection, and run `hf auth login` for a gated model."
        ) from error
    if not path.is_file():
        raise ModelError(f"{repo} has no file {file}. Check the name on its Hugging Face page.")
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(str(path), "utf-8")
    return path
