"""distilgpt2 with a key-value cache. The whole greedy loop, with its early stop, is one graph.

    python examples/distilgpt2.py "The capital of France" --tokens 30 --onnx distilgpt2.onnx

Needs tokenizers, and huggingface_hub unless --weights names a folder.
"""

import argparse

import numpy as np
from pretrained import add_file_options, model_file, read_config, read_weights, write_files

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import nn
from dy2st.runtime.nn import functional as F

WEIGHTS = "distilbert/distilgpt2"
INPUT_SPEC = [dy2st.InputSpec((None,), "int64", "tokens"), dy2st.InputSpec((), "int64", "max_new_tokens")]


class Attention(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x, past):
        """`past` is None, or the keys and values of earlier tokens when `x` is one new token."""
        length = x.shape[0]
        queries, keys, values = (
            self.c_attn(x).reshape(length, 3, self.heads, self.head_width).transpose(1, 2, 0, 3)
        )
        if past is not None:
            keys, values = rt.concat([past[0], keys], axis=1), rt.concat([past[1], values], axis=1)
        scores = queries @ keys.transpose(0, 2, 1) / self.head_width**0.5
        if past is None:
            places = rt.arange(length)
            scores = rt.where(places[:, None] >= places, scores, -np.inf)
        mixed = F.softmax(scores, axis=-1) @ values
        return self.c_proj(mixed.transpose(1, 0, 2).reshape(x.shape)), (keys, values)


class Block(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x, past):
        attended, present = self.attn(self.ln_1(x), past)
        x = x + attended
        return x + self.c_proj(F.gelu(self.c_fc(self.ln_2(x)), approximate=True)), present


class GPT2(nn.Layer):
    """Attributes have the names that the public checkpoint uses."""

    def __init__(self, vocabulary=50257, context=1024, width=768, heads=12, depth=6, end_token=50256):
        super().__init__()
        self.context, self.end_token = context, end_token
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.h = nn.LayerList([Block(width, heads) for _ in range(depth)])
        self.ln_f = nn.LayerNorm(width)

    def predict(self, tokens, start, cache):
        """The logits of the token after `tokens`, which begin at place `start`, and the longer cache."""
        x = self.wte(tokens) + self.wpe(start + rt.arange(tokens.shape[0]))
        longer = []
        for block, past in zip(self.h, cache, strict=True):
            x, present = block(x, past)
            longer.append(present)
        return self.ln_f(x[None, -1]) @ self.wte.weight.T, longer

    def forward(self, tokens, max_new_tokens):
        """`tokens` and their greedy continuation, up to the end token or the end of the context."""
        limit = min(tokens.shape[0] + int(max_new_tokens), self.context)
        if tokens.shape[0] >= limit:
            return tokens.clone()
        logits, cache = self.predict(tokens, 0, [None] * len(self.h))
        latest = logits.argmax(axis=-1)
        tokens = rt.concat([tokens, latest])
        while tokens.shape[0] < limit and latest[0] != self.end_token:
            logits, cache = self.predict(latest, tokens.shape[0] - 1, cache)
            latest = logits.argmax(axis=-1)
            tokens = rt.concat([tokens, latest])
        return tokens


def load_pretrained(source=WEIGHTS):
    config = read_config(source)
    sizes = ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer", "eos_token_id")
    with rt.LazyGuard():
        model = GPT2(*(config[key] for key in sizes))
    state = {}
    for name, array in read_weights(source).items():
        if not name.endswith(".attn.bias"):  # The causal mask, which is no weight.
            # The checkpoint stores its linear layers as (in, out).
            state[name.removeprefix("transformer.").replace("mlp.", "")] = array.T if ".c_" in name else array
    model.set_state_dict(state)
    model.eval()
    return model


def load_tokenizer(source=WEIGHTS):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(model_file(source, "tokenizer.json")))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", help="the text to continue")
    parser.add_argument("--tokens", type=int, default=30, help="how many to add at most")
    add_file_options(parser, WEIGHTS)
    arguments = parser.parse_args()
    if arguments.prompt is None and not (arguments.save or arguments.onnx):
        parser.error("give a prompt, --save or --onnx")

    model = dy2st.to_static(load_pretrained(arguments.weights), input_spec=INPUT_SPEC, full_graph=True)
    if arguments.prompt is not None:
        tokenizer = load_tokenizer(arguments.weights)
        prompt = tokenizer.encode(arguments.prompt).ids or [model.end_token]
        with rt.no_grad():
            tokens = model(rt.to_tensor(prompt), rt.to_tensor(arguments.tokens))
        print(tokenizer.decode(tokens.tolist()))
    write_files(model, arguments)


if __name__ == "__main__":
    main()
