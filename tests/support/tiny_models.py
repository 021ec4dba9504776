"""Tiny GGUF models with random weights, in the architectures whose caches behave differently."""

import gguf
import numpy as np

WIDTH, HEADS, HEAD_SIZE, LAYERS, WINDOW = 64, 2, 32, 4, 24
ARCHITECTURES = ["llama", "qwen3", "qwen3vl", "gemma3", "lfm2", "mamba"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAGS = ["<think>", "</think>"]


def byte_tokens():
    """One token a byte, spelled as byte-level BPE does."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return [chr(byte) if byte in visible else chr(256 + hidden.index(byte)) for byte in range(256)]


def write_model(path, architecture="llama", template=CHATML, context=2048, seed=0):
    random = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, architecture)
    tokens = [*byte_tokens(), "Ġt", *CONTROL, *TAGS]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges(["Ġ t"])
    writer.add_token_types([1] * 257 + [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.USER_DEFINED] * 2)
    writer.add_bos_token_id(257)
    writer.add_eos_token_id(259)
    if template:
        writer.add_chat_template(template)
    writer.add_block_count(LAYERS)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)

    def matrix(name, *shape):
        writer.add_tensor(name, (random.normal(size=shape) / np.sqrt(shape[-1])).astype(np.float32))

    def ones(name, size=WIDTH):
        writer.add_tensor(f"{name}.weight", np.ones(size, dtype=np.float32))

    matrix("token_embd.weight", len(tokens), WIDTH)
    matrix("output.weight", len(tokens), WIDTH)
    ones("token_embd_norm" if architecture == "lfm2" else "output_norm")
    for layer in range(LAYERS):
        ones(f"blk.{layer}.attn_norm")
    (_mamba if architecture == "mamba" else _transformer)(writer, architecture, matrix, ones)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _transformer(writer, architecture, matrix, ones):
    convolved = [architecture == "lfm2" and layer % 2 == 0 for layer in range(LAYERS)]
    writer.add_feed_forward_length(2 * WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0 if conv else HEADS for conv in convolved])
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_rope_dimension_count(HEAD_SIZE)
    if architecture == "gemma3":
        writer.add_sliding_window(WINDOW)
        writer.add_uint32("gemma3.attention.sliding_window_pattern", 2)
    if architecture == "qwen3vl":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
    if architecture == "lfm2":
        writer.add_shortconv_l_cache(3)
    for layer, conv in enumerate(convolved):
        block = f"blk.{layer}"
        ones(f"{block}.ffn_norm")
        matrix(f"{block}.ffn_gate.weight", 2 * WIDTH, WIDTH)
        matrix(f"{block}.ffn_up.weight", 2 * WIDTH, WIDTH)
        matrix(f"{block}.ffn_down.weight", WIDTH, 2 * WIDTH)
        if conv:
            matrix(f"{block}.shortconv.conv.weight", WIDTH, 3)
            matrix(f"{block}.shortconv.in_proj.weight", 3 * WIDTH, WIDTH)
            matrix(f"{block}.shortconv.out_proj.weight", WIDTH, WIDTH)
            continue
        for part in ("q", "k", "v", "output"):
            matrix(f"{block}.attn_{part}.weight", WIDTH, WIDTH)
        if architecture != "llama":
            ones(f"{block}.attn_q_norm", HEAD_SIZE)
            ones(f"{block}.attn_k_norm", HEAD_SIZE)
        if architecture == "gemma3":
            ones(f"{block}.post_attention_norm")
            ones(f"{block}.post_ffw_norm")


def _mamba(writer, _, matrix, ones):
    inner, state, rank = 2 * WIDTH, 16, 4
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    for layer in range(LAYERS):
        block = f"blk.{layer}"
        matrix(f"{block}.ssm_in.weight", 2 * inner, WIDTH)
        matrix(f"{block}.ssm_conv1d.weight", inner, 4)
        matrix(f"{block}.ssm_conv1d.bias", inner)
        matrix(f"{block}.ssm_x.weight", rank + 2 * state, inner)
        matrix(f"{block}.ssm_dt.weight", inner, rank)
        matrix(f"{block}.ssm_dt.bias", inner)
        matrix(f"{block}.ssm_out.weight", WIDTH, inner)
        writer.add_tensor(f"{block}.ssm_a", np.full((inner, state), -0.02, dtype=np.float32))  # a long memory
        writer.add_tensor(f"{block}.ssm_d", np.ones(inner, dtype=np.float32))
