"""Writes SmolLM2 as a GGUF file, rightly or with one of the mistakes that converters make."""

import argparse
from pathlib import Path

import gguf
from smollm import load

OUTER = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"}
IN_A_LAYER = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def gguf_name(name):
    module = name.removesuffix(".weight")
    if module in OUTER:
        return f"{OUTER[module]}.weight"
    index, part = module.removeprefix("model.layers.").split(".", 1)
    return f"blk.{index}.{IN_A_LAYER[part]}.weight"


def interleaved(weight, head_size):
    """llama.cpp's RoPE pairs neighbours, and that of transformers the two halves of a head."""
    return weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)


def describe(writer, config, options):
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(options.rope_base or config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(
        config.rms_norm_eps if options.epsilon is None else options.epsilon
    )
    # Token ids go in directly, so the vocabulary needs only a size.
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)


def convert(options):
    model = load()
    unfinished = options.output.with_suffix(".new")  # so that make never takes half a file
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, model.config, options)
    # This leaves out a tied head, for which llama.cpp takes the embedding.
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")) and not options.unpermuted:
            weight = interleaved(weight, model.config.head_dim)
        # llama.cpp wants the gains of norms in F32.
        kind = gguf.GGMLQuantizationType[options.type if weight.dim() > 1 else "F32"]
        writer.add_tensor(gguf_name(name), gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(options.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--type", choices=["F32", "F16", "Q8_0"], default="F32")
    parser.add_argument("--epsilon", type=float, help="of the norms, in place of the model's")
    parser.add_argument("--rope-base", type=float, help="in place of the model's")
    parser.add_argument("--unpermuted", action="store_true", help="keep the row order of Q and K")
    convert(parser.parse_args())
