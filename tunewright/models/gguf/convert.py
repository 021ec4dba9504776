"""Convert a folder of safetensors to a Q8_0 GGUF, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from tqdm.auto import tqdm

from tunewright.errors import ModelError, one_line
from tunewright.files import replacing
from tunewright.models.gguf.convert_shapes import head_counts, rope_kind, write_bert_shape, write_llama_shape
from tunewright.models.gguf.convert_vocab import write_vocabulary

USE_A_GGUF = (
    "Use a ready GGUF of this model (hf:owner/repo-GGUF/file.gguf), "
    "or make one with llama.cpp's convert_hf_to_gguf.py and pass its path."
)
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = 32
_ROWS_AT_ONCE = 4096  # keeps the float32 copy of an embedding table small
_KEPT_EXACT = ("position_embd", "token_types")
_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def check_convertible(config: dict[str, Any], name: str, architecture: str) -> None:
    """Refuse a model that would convert to something subtly wrong."""
    if config.get("model_type") != architecture:
        raise ModelError(
            f"{name} has the {config.get('model_type', 'unknown')!r} architecture, "
            f"and only {architecture!r} safetensors are converted. {USE_A_GGUF}"
        )
    if "quantization_config" in config:
        raise ModelError(f"{name} holds weights that are already quantized. {USE_A_GGUF}")
    if (kind := rope_kind(config)) not in ("default", "linear", "llama3"):
        raise ModelError(f"{name} uses {kind!r} position scaling, which is not converted. {USE_A_GGUF}")


def convert(folder: Path, target: Path, architecture: str) -> None:
    """Write the model in `folder` to `target`, which appears whole or not at all."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        check_convertible(config, str(folder), architecture)
        with replacing(target) as scratch:
            writer = gguf.GGUFWriter(scratch, architecture, use_temp_file=True)
            if architecture == "bert":
                write_bert_shape(writer, config, folder)
            else:
                write_llama_shape(writer, config)
            write_vocabulary(writer, folder, config["vocab_size"])
            _write_weights(writer, folder, config)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
    except ModelError:
        raise
    except (FileNotFoundError, KeyError, ValueError) as error:
        raise ModelError(
            f"The model files in {folder} are incomplete or damaged ({one_line(error)}). Download them again."
        ) from error


def _write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tensors: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob("model*.safetensors")):
        tensors.update(SafetensorsLocal(file).tensors)
    if not tensors:
        raise ModelError(f"{folder} holds no model*.safetensors file. {USE_A_GGUF}")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config["model_type"].upper()], config["num_hidden_layers"])
    rotary_heads = dict(zip(("q_proj", "k_proj"), head_counts(config), strict=True))
    for source, tensor in tqdm(tensors.items(), desc="Converting to GGUF (once)", leave=False, disable=None):
        if source.endswith(("inv_freq", "position_ids")) or source.startswith("pooler."):
            continue
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None or tensor.dtype not in _DTYPES:
            raise ModelError(f"{folder} has a tensor that is not converted ({source}, {tensor.dtype}). {USE_A_GGUF}")
        values = tensor.mmap_bytes().view(_DTYPES[tensor.dtype]).reshape(tensor.shape)
        if heads := rotary_heads.get(source.split(".")[-2]):
            # Hugging Face stores each head's rotary pairs in two halves; llama.cpp interleaves them.
            values = values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2 and values.shape[1] % _Q8_BLOCK == 0 and not name.startswith(_KEPT_EXACT):
            blocks = [
                gguf.quantize(_as_float32(values[start : start + _ROWS_AT_ONCE]), _Q8)
                for start in range(0, len(values), _ROWS_AT_ONCE)
            ]
            writer.add_tensor(name, np.concatenate(blocks), raw_dtype=_Q8)
        else:
            writer.add_tensor(name, _as_float32(values))


def _as_float32(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint16:  # bfloat16 is the upper half of a float32
        return (np.array(values, dtype=np.uint32) << 16).view(np.float32)
    return np.array(values, dtype=np.float32)
