"""The Python originals of the faulty ports: six small models with seeded random weights.

A trailing comment names the faults whose first wrong operation corresponds to that line.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 96


def randomize(model, seed):
    """Draw weights large enough that attention is peaked and every branch matters."""
    generator = torch.Generator().manual_seed(seed)

    def draw(tensor, std, mean=0.0):
        tensor.normal_(mean, std, generator=generator)

    for module in model.requires_grad_(False).modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name != "weight" or isinstance(module, GemmaRMSNorm):
                draw(parameter, 0.2)
            elif isinstance(module, nn.Embedding):
                draw(parameter, 0.15)
            elif parameter.ndim == 1:
                draw(parameter, 0.2, mean=1.0)
            elif isinstance(module, Conv1D):
                draw(parameter, 1.2 / math.sqrt(len(parameter)))
            else:
                draw(parameter, 1.2 / math.sqrt(parameter[0].numel()))
        if isinstance(module, nn.BatchNorm2d):
            draw(module.running_mean, 0.3)
            module.running_var.uniform_(0.5, 2.0, generator=generator)
    return model.eval()


# Llama: grouped queries, RoPE, a KV cache, and a mixture of experts in the last layer.


class LlamaRMSNorm(nn.Module):
    def __init__(self, width, eps=1e-5):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        dtype = x.dtype
        x = x.float()
        variance = x.pow(2).mean(-1, keepdim=True)
        x = x * torch.rsqrt(variance + self.eps)  # fault: rms_eps
        return self.weight * x.to(dtype)


class LlamaRotaryEmbedding(nn.Module):
    def __init__(self, head_dim, base=10000.0):
        super().__init__()
        self.head_dim = head_dim
        self.base = base

    def forward(self, x, positions):
        exponents = torch.arange(0, self.head_dim, 2, device=x.device).float() / self.head_dim
        inv_freq = 1.0 / self.base**exponents
        freqs = torch.outer(positions.float(), inv_freq)  # fault: rope_angles_16_bits
        emb = torch.cat((freqs, freqs), dim=-1)
        return emb.cos().to(x.dtype), emb.sin().to(x.dtype)


def rotate_half(x):
    x1, x2 = x.chunk(2, dim=-1)  # fault: rope_pairing
    return torch.cat((-x2, x1), dim=-1)  # fault: rope_pairing rope_sign


def apply_rotary(x, cos, sin):
    return x * cos + rotate_half(x) * sin  # fault: rope_pairing rope_sign


class KVCache:
    def __init__(self):
        self.layers = {}

    def update(self, index, k, v):
        if index in self.layers:
            past_k, past_v = self.layers[index]
            k = torch.cat((past_k, k), dim=2)
            v = torch.cat((past_v, v), dim=2)
        self.layers[index] = k, v
        return k, v


class LlamaAttention(nn.Module):
    def __init__(self, index, width, head_dim, kv_heads):
        super().__init__()
        self.index = index
        self.head_dim = head_dim
        self.groups = width // head_dim // kv_heads
        self.q_proj = nn.Linear(width, width, bias=False)
        self.k_proj = nn.Linear(width, kv_heads * head_dim, bias=False)
        self.v_proj = nn.Linear(width, kv_heads * head_dim, bias=False)
        self.o_proj = nn.Linear(width, width, bias=False)

    def forward(self, x, cos, sin, mask, cache):
        batch, length, _ = x.shape
        q = self.q_proj(x).view(batch, length, -1, self.head_dim).transpose(1, 2)
        k = self.k_proj(x).view(batch, length, -1, self.head_dim).transpose(1, 2)
        v = self.v_proj(x).view(batch, length, -1, self.head_dim).transpose(1, 2)
        q = apply_rotary(q, cos, sin)
        k = apply_rotary(k, cos, sin)
        k, v = cache.update(self.index, k, v)
        k = k.repeat_interleave(self.groups, dim=1)  # fault: kv_heads_tiled
        v = v.repeat_interleave(self.groups, dim=1)  # fault: kv_heads_tiled
        scores = q @ k.transpose(2, 3) / math.sqrt(self.head_dim)
        scores = scores + mask  # fault: causal_top_left
        probs = F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype)
        out = (probs @ v).transpose(1, 2).reshape(batch, length, -1)
        return self.o_proj(out)


class LlamaMLP(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate_proj = nn.Linear(width, hidden, bias=False)
        self.up_proj = nn.Linear(width, hidden, bias=False)
        self.down_proj = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        hidden = F.silu(self.gate_proj(x)) * self.up_proj(x)  # fault: gate_up_swapped
        return self.down_proj(hidden)


class LlamaMoE(nn.Module):
    def __init__(self, width, hidden, experts=4, top_k=2):
        super().__init__()
        self.top_k = top_k
        self.router = nn.Linear(width, experts, bias=False)
        self.experts = nn.ModuleList(LlamaMLP(width, hidden) for _ in range(experts))

    def forward(self, x):
        tokens = x.flatten(0, 1)
        probs = F.softmax(self.router(tokens), dim=-1, dtype=torch.float32)
        weights, chosen = probs.topk(self.top_k, dim=-1)
        weights = weights / weights.sum(dim=-1, keepdim=True)  # fault: router_not_normalized
        weights = weights.to(x.dtype)
        out = torch.zeros_like(tokens)
        for index, expert in enumerate(self.experts):
            rows, slots = torch.where(chosen == index)
            out.index_add_(0, rows, expert(tokens[rows]) * weights[rows, slots, None])
        return out.view_as(x)


class LlamaLayer(nn.Module):
    def __init__(self, index, width, head_dim, is_sparse):
        super().__init__()
        self.input_layernorm = LlamaRMSNorm(width)
        self.self_attn = LlamaAttention(index, width, head_dim, kv_heads=2)
        self.post_attention_layernorm = LlamaRMSNorm(width)
        self.mlp = LlamaMoE(width, 40) if is_sparse else LlamaMLP(width, 112)

    def forward(self, x, cos, sin, mask, cache):
        x = x + self.self_attn(self.input_layernorm(x), cos, sin, mask, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Module):
    def __init__(self, width=64, head_dim=16, depth=3):
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCABULARY, width)
        self.rotary_emb = LlamaRotaryEmbedding(head_dim)
        self.layers = nn.ModuleList(
            LlamaLayer(i, width, head_dim, is_sparse=i == depth - 1) for i in range(depth)
        )
        self.norm = LlamaRMSNorm(width)
        self.lm_head = nn.Linear(width, VOCABULARY, bias=False)

    def step(self, ids, cache, start, past):
        length = ids.shape[1]
        x = self.embed_tokens(ids)
        positions = start + past + torch.arange(length, device=x.device)  # fault: positions_restart
        cos, sin = self.rotary_emb(x, positions)
        mask = x.new_full((length, past + length), -math.inf).triu(past + 1)
        for layer in self.layers:
            x = layer(x, cos, sin, mask, cache)
        return self.lm_head(self.norm(x))

    def forward(self, prompt, continuation, start):
        """Fill the cache with a prompt at position `start`, then score the continuation."""
        cache = KVCache()
        first = self.step(prompt, cache, start, 0)
        second = self.step(continuation, cache, start, prompt.shape[1])
        return torch.cat((first, second), dim=1)


# Gemma: one key head, QK norms, soft caps, and sliding windows in all layers but the third.


class GemmaRMSNorm(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width))
        self.eps = eps

    def forward(self, x):
        h = x.float()  # fault: norm_16_bits
        h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + self.eps)  # fault: norm_16_bits
        h = h * (1.0 + self.weight.float())  # fault: norm_offset_dropped
        return h.type_as(x)


class GemmaRotaryEmbedding(nn.Module):
    def __init__(self, head_dim, base, factor):
        super().__init__()
        self.head_dim = head_dim
        self.base = base
        self.factor = factor

    def forward(self, x):
        steps = torch.arange(0, self.head_dim, 2, device=x.device).float()
        inv_freq = 1.0 / self.base ** (steps / self.head_dim)  # fault: local_rope_base
        inv_freq = inv_freq / self.factor  # fault: rope_scaling_dropped
        positions = torch.arange(x.shape[1], device=x.device).float()
        freqs = positions[:, None] * inv_freq  # fault: rope_scaling_dropped
        emb = torch.cat((freqs, freqs), dim=-1)
        return emb.cos().to(x.dtype), emb.sin().to(x.dtype)


class GemmaAttention(nn.Module):
    def __init__(self, width, is_sliding, heads=4, head_dim=16):
        super().__init__()
        self.head_dim = head_dim
        self.scaling = head_dim**-0.5
        self.softcap = 20.0
        self.window = 6 if is_sliding else None
        self.q_proj = nn.Linear(width, heads * head_dim, bias=False)
        self.k_proj = nn.Linear(width, head_dim, bias=False)
        self.v_proj = nn.Linear(width, head_dim, bias=False)
        self.o_proj = nn.Linear(heads * head_dim, width, bias=False)
        self.q_norm = GemmaRMSNorm(head_dim)
        self.k_norm = GemmaRMSNorm(head_dim)
        base, factor = (1e4, 1.0) if is_sliding else (1e6, 8.0)
        self.rotary_emb = GemmaRotaryEmbedding(head_dim, base, factor)

    def forward(self, x):
        batch, length, _ = x.shape
        shape = (batch, length, -1, self.head_dim)
        q = self.q_norm(self.q_proj(x).view(shape).transpose(1, 2))
        k = self.k_norm(self.k_proj(x).view(shape).transpose(1, 2))
        v = self.v_proj(x).view(shape).transpose(1, 2)
        cos, sin = self.rotary_emb(x)
        q = apply_rotary(q, cos, sin)
        k = apply_rotary(k, cos, sin)
        scores = torch.matmul(q, k.transpose(2, 3)) * self.scaling  # fault: query_scale
        scores = torch.tanh(scores / self.softcap) * self.softcap  # fault: softcap_dropped
        visible = torch.ones(length, length, dtype=torch.bool, device=x.device).tril()
        if self.window is not None:
            visible = visible.triu(1 - self.window)  # fault: window_off_by_one
        scores = scores.masked_fill(~visible, -math.inf)  # fault: window_off_by_one
        probs = F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype)
        out = torch.matmul(probs, v).transpose(1, 2).reshape(batch, length, -1)
        return self.o_proj(out)


class GemmaMLP(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate_proj = nn.Linear(width, hidden, bias=False)
        self.up_proj = nn.Linear(width, hidden, bias=False)
        self.down_proj = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        gate = F.gelu(self.gate_proj(x), approximate="tanh")  # fault: exact_gelu
        return self.down_proj(gate * self.up_proj(x))


class GemmaLayer(nn.Module):
    def __init__(self, width, is_sliding):
        super().__init__()
        self.input_layernorm = GemmaRMSNorm(width)
        self.self_attn = GemmaAttention(width, is_sliding)
        self.post_attention_layernorm = GemmaRMSNorm(width)
        self.pre_feedforward_layernorm = GemmaRMSNorm(width)
        self.mlp = GemmaMLP(width, 128)
        self.post_feedforward_layernorm = GemmaRMSNorm(width)

    def forward(self, x):
        x = x + self.post_attention_layernorm(self.self_attn(self.input_layernorm(x)))
        return x + self.post_feedforward_layernorm(self.mlp(self.pre_feedforward_layernorm(x)))


class Gemma(nn.Module):
    def __init__(self, width=48, depth=4):
        super().__init__()
        self.softcap = 30.0
        self.embed_tokens = nn.Embedding(VOCABULARY, width)
        self.layers = nn.ModuleList(GemmaLayer(width, i % 3 != 2) for i in range(depth))
        self.norm = GemmaRMSNorm(width)

    def forward(self, ids):
        x = self.embed_tokens(ids)
        x = x * x.shape[-1] ** 0.5  # fault: embedding_scale_rounded
        for layer in self.layers:
            x = layer(x)
        logits = F.linear(self.norm(x), self.embed_tokens.weight)
        return torch.tanh(logits / self.softcap) * self.softcap


# GPT-2: learned positions, a padding mask, and scores divided by the layer's number.


class Conv1D(nn.Module):
    """A linear layer whose weight is stored as (in, out)."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias  # fault: projection_transposed bias_doubled


class GPT2Attention(nn.Module):
    def __init__(self, index, width, heads=4):
        super().__init__()
        self.index = index
        self.heads = heads
        self.c_attn = Conv1D(width, 3 * width)
        self.c_proj = Conv1D(width, width)
        self.attn_dropout = nn.Dropout(0.1)

    def forward(self, x, mask):
        batch, length, width = x.shape
        q, k, v = self.c_attn(x).split(width, dim=2)
        q = q.view(batch, length, self.heads, -1).transpose(1, 2)
        k = k.view(batch, length, self.heads, -1).transpose(1, 2)
        v = v.view(batch, length, self.heads, -1).transpose(1, 2)
        scale = 1.0 / math.sqrt(k.size(-1)) / (self.index + 1)
        att = (q @ k.transpose(-2, -1)) * scale  # fault: layer_scale_dropped
        att = att.masked_fill(~mask, torch.finfo(att.dtype).min)  # fault: padding_unmasked
        att = F.softmax(att, dim=-1)
        att = self.attn_dropout(att)  # fault: dropout_in_eval
        y = (att @ v).transpose(1, 2).contiguous().view(batch, length, width)
        return self.c_proj(y)  # fault: projection_transposed


class GPT2MLP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.c_fc = Conv1D(width, 4 * width)
        self.c_proj = Conv1D(4 * width, width)

    def forward(self, x):
        x = self.c_fc(x)
        x = 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x.pow(3))))
        return self.c_proj(x)  # fault: bias_doubled


class GPT2Block(nn.Module):
    def __init__(self, index, width):
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = GPT2Attention(index, width)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = GPT2MLP(width)

    def forward(self, x, mask):
        x = x + self.attn(self.ln_1(x), mask)  # fault: unbiased_variance
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, width=48, depth=4):
        super().__init__()
        self.wte = nn.Embedding(VOCABULARY, width)
        self.wpe = nn.Embedding(32, width)
        self.h = nn.ModuleList(GPT2Block(i, width) for i in range(depth))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, ids, attention_mask):
        length = ids.shape[1]
        positions = (attention_mask.cumsum(-1) - 1).clamp(min=0)
        x = self.wte(ids) + self.wpe(positions)
        causal = torch.ones(length, length, dtype=torch.bool, device=x.device).tril()
        # A padding token sees itself, so that no row is empty.
        itself = torch.eye(length, dtype=torch.bool, device=x.device)
        mask = causal & attention_mask[:, None, None, :].bool() | itself
        for block in self.h:
            x = block(x, mask)
        return F.linear(self.ln_f(x), self.wte.weight)


# CLIP's image encoder, from bytes in BGR order to an embedding.


class CLIPPreprocess(nn.Module):
    def forward(self, frames):
        x = frames.flip(-1).permute(0, 3, 1, 2).float() / 255  # fault: channels_bgr
        mean = x.new_tensor([0.48145466, 0.4578275, 0.40821073]).view(3, 1, 1)
        std = x.new_tensor([0.26862954, 0.26130258, 0.27577711]).view(3, 1, 1)
        return (x - mean) / std  # fault: image_statistics


class CLIPEmbeddings(nn.Module):
    def __init__(self, width, patch=4, grid=3):
        super().__init__()
        self.grid = grid
        self.class_embedding = nn.Parameter(torch.zeros(width))
        self.patch_embedding = nn.Conv2d(3, width, patch, stride=patch, bias=False)
        self.position_embedding = nn.Parameter(torch.zeros(1 + grid * grid, width))

    def forward(self, pixels):
        patches = self.patch_embedding(pixels)
        size = patches.shape[-2:]
        pos = self.position_embedding[1:].view(1, self.grid, self.grid, -1).permute(0, 3, 1, 2)
        pos = F.interpolate(pos, size, mode="bilinear", align_corners=True)  # fault: align_corners
        patches = (patches + pos).flatten(2).transpose(1, 2)
        first = self.class_embedding + self.position_embedding[0]
        return torch.cat((first.expand(len(pixels), 1, -1), patches), dim=1)


class CLIPMLP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, x):
        x = self.fc1(x)
        x = x * torch.sigmoid(1.702 * x)  # fault: gelu_for_quick_gelu
        return self.fc2(x)


class CLIPLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.MultiheadAttention(width, 4, batch_first=True)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = CLIPMLP(width)

    def forward(self, x):
        h = self.ln_1(x)
        x = x + self.attn(h, h, h, need_weights=False)[0]
        return x + self.mlp(self.ln_2(x))  # fault: residual_after_norm


class CLIP(nn.Module):
    def __init__(self, width=32, depth=3):
        super().__init__()
        self.preprocess = CLIPPreprocess()
        self.embeddings = CLIPEmbeddings(width)
        self.ln_pre = nn.LayerNorm(width)
        self.layers = nn.ModuleList(CLIPLayer(width) for _ in range(depth))
        self.ln_post = nn.LayerNorm(width)
        self.projection = nn.Linear(width, 24, bias=False)

    def forward(self, frames):
        pixels = self.preprocess(frames).to(self.projection.weight.dtype)
        x = self.ln_pre(self.embeddings(pixels))
        for layer in self.layers:
            x = layer(x)
        pooled = self.ln_post(x[:, 0])  # fault: final_norm_dropped
        return F.normalize(self.projection(pooled), dim=-1)


# Whisper's encoder, from samples to hidden states.


class LogMel(nn.Module):
    def __init__(self, mels, n_fft=64, hop=16):
        super().__init__()
        self.n_fft = n_fft
        self.hop = hop
        bins = torch.arange(n_fft // 2 + 1.0)
        edges = 12 * ((1 + bins[-1] / 12) ** torch.linspace(0, 1, mels + 2)[:, None] - 1)
        rising = (bins - edges[:-2]) / (edges[1:-1] - edges[:-2])
        falling = (edges[2:] - bins) / (edges[2:] - edges[1:-1])
        self.register_buffer("filters", torch.minimum(rising, falling).clamp(min=0))

    def forward(self, audio):
        n, hop = self.n_fft, self.hop
        audio = audio.float()
        window = torch.hann_window(n, device=audio.device)  # fault: symmetric_window
        stft = torch.stft(audio, n, hop, window=window, return_complex=True)  # fault: zero_padding
        power = stft[..., :-1].abs() ** 2
        mel = self.filters.float() @ power
        log_mel = mel.clamp(min=1e-10).log10()  # fault: natural_log
        peak = log_mel.amax(dim=(1, 2), keepdim=True)  # fault: peak_over_batch
        log_mel = torch.maximum(log_mel, peak - 8.0)  # fault: peak_over_batch
        return (log_mel + 4.0) / 4.0


def sinusoids(length, width, device):
    step = math.log(10000) / (width // 2 - 1)
    rates = torch.exp(-step * torch.arange(width // 2, device=device))
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat((angles.sin(), angles.cos()), dim=1)  # fault: sinusoids_interleaved


class WhisperAttention(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        q = self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        k = self.key(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        v = self.value(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        y = F.scaled_dot_product_attention(q, k, v)  # fault: softmax_dim
        return self.out(y.transpose(1, 2).flatten(2))


class WhisperBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attn_ln = nn.LayerNorm(width)
        self.attn = WhisperAttention(width)
        self.mlp_ln = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attn(self.attn_ln(x))
        return x + self.mlp(self.mlp_ln(x))


class Whisper(nn.Module):
    def __init__(self, mels=12, width=40, depth=3):
        super().__init__()
        self.log_mel = LogMel(mels)
        self.conv1 = nn.Conv1d(mels, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(WhisperBlock(width) for _ in range(depth))
        self.ln_post = nn.LayerNorm(width)

    def forward(self, audio):
        x = self.log_mel(audio).to(audio.dtype)
        x = F.gelu(self.conv1(x))
        x = F.gelu(self.conv2(x)).permute(0, 2, 1)
        x = x + sinusoids(x.shape[1], x.shape[2], x.device).to(x.dtype)
        for block in self.blocks:
            x = block(x)
        return self.ln_post(x)


# A ResNet with BatchNorm, which averages before the shortcut that halves the image.


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = None
        if stride != 1:
            self.downsample = nn.Sequential(
                nn.AvgPool2d(3, stride, padding=1, count_include_pad=False),
                nn.Conv2d(inputs, outputs, 1, bias=False),
                nn.BatchNorm2d(outputs),
            )

    def forward(self, x):
        identity = x
        out = self.conv1(x)  # fault: same_padding
        out = self.relu(self.bn1(out))  # fault: batch_norm_eps
        out = self.bn2(self.conv2(out))
        if self.downsample is not None:
            identity = self.downsample(x)  # fault: pool_counts_padding
        out += identity  # fault: relu_before_add
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 5, padding=2)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.blocks = nn.Sequential(
            BasicBlock(width, width), BasicBlock(width, 48, stride=2), BasicBlock(48, 48)
        )
        self.neck = nn.BatchNorm2d(48)
        self.fc = nn.Linear(48, 10)

    def forward(self, x):
        x = self.bn1(self.conv1(x))  # fault: folded_bias_unscaled
        x = self.blocks(self.maxpool(F.relu(x)))
        x = self.neck(x)  # fault: batch_statistics
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
