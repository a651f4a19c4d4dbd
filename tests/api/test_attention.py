"""Attention and transformers against NumPy."""

import numpy as np
import pytest
from control_flow_tools import HERE, fed, slope

import irgrad as paddle
from irgrad import nn, static
from irgrad.nn import functional as F

pytestmark = pytest.mark.usefixtures("in_float64")

rng = np.random.default_rng(3)
Q, K, V = (rng.normal(size=shape) for shape in [(2, 3, 4, 5), (2, 6, 2, 5), (2, 6, 2, 3)])
SOURCE, TARGET = rng.normal(size=(2, 5, 4)), rng.normal(size=(2, 3, 4))
SEEN = np.tri(3, 6, -1, bool)


def attend(q, k, v, seen=True, scale=None, bias=0):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[3] ** -0.5)
    weights = np.exp(scores + bias) * seen
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(3, keepdims=True).clip(1e-99), v)


@pytest.mark.parametrize(
    ("options", "expected", "masks"),
    [
        ({"scale": 0.3}, attend(Q, K, V, scale=0.3), []),
        ({"is_causal": True}, attend(Q, K, V, np.tri(3, 6)), []),
        ({}, attend(Q, K, V, SEEN), [SEEN]),
        ({"dropout_p": 0.5, "training": False}, attend(Q, K, V, bias=SEEN), [SEEN * 1.0]),
    ],
)
def test_scaled_dot_product_attention(check, options, expected, masks):
    check(lambda *x: F.scaled_dot_product_attention(*x, **options), expected, Q, K, V, *masks)


class Reference:
    """The layers in NumPy, with the weights that the scope holds."""

    def __init__(self, stored):
        self.stored = stored

    def linear(self, layer, x):
        return x @ self.stored(layer.weight) + self.stored(layer.bias)

    def norm(self, layer, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * self.stored(layer.weight) + self.stored(layer.bias)

    def attention(self, layer, x, memory, seen):
        pairs = (layer.q_proj, x), (layer.k_proj, memory), (layer.v_proj, memory)
        heads = (self.linear(p, y).reshape(*y.shape[:2], layer.num_heads, -1) for p, y in pairs)
        return self.linear(layer.out_proj, attend(*heads, seen).reshape(x.shape))

    def stack(self, stack, x, seen, memory=None):
        for layer in stack.layers:
            for at, norm in enumerate(c for c in layer.children() if isinstance(c, nn.LayerNorm)):
                y = self.norm(norm, x) if layer.normalize_before else x
                if at == 0:
                    y = self.attention(layer.self_attn, y, y, seen)
                elif at == 1 and memory is not None:
                    y = self.attention(layer.cross_attn, y, memory, True)
                else:
                    y = self.linear(layer.linear2, self.linear(layer.linear1, y).clip(0))
                x = x + y if layer.normalize_before else self.norm(norm, x + y)
        return self.norm(stack.norm, x)


@pytest.mark.parametrize("before", [False, True])
def test_transformer_and_its_gradient(before, exe, start, main, stored):
    model = nn.Transformer(
        4, 2, 2, 1, 6, normalize_before=before, bias_attr=nn.initializer.Normal()
    )
    source, seen = fed("x", [None, 5, 4]), np.array([1, 1, 0, 1, 0])
    masks = paddle.to_tensor(seen), model.generate_square_subsequent_mask(3)
    y = model.eval()(source, paddle.to_tensor(TARGET), *masks)
    (gradient,) = static.gradients(y[..., 0].sum(), source)
    start()
    reference = Reference(stored)

    def expected(x):
        memory = reference.stack(model.encoder, x, seen)
        return reference.stack(model.decoder, TARGET, np.tri(3), memory)

    y, gradient = exe.run(main, {"x": SOURCE}, [y, gradient])
    np.testing.assert_allclose(y, expected(SOURCE), 1e-9)
    np.testing.assert_allclose(
        gradient, slope(lambda x: expected(x)[..., 0].sum(), SOURCE), 0, 1e-7
    )


def test_decoding_with_a_cache_equals_decoding_at_once(exe, start, stored):
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0.0), 2, nn.LayerNorm(4))
    memory, target = map(paddle.to_tensor, (SOURCE, TARGET))
    cache, steps = decoder.gen_cache(memory), []
    for at in range(3):
        y, cache = decoder(target[:, at : at + 1], memory, cache=cache)
        steps.append(y)
    start()
    (got,) = exe.run(fetch_list=[paddle.concat(steps, 1)])
    np.testing.assert_allclose(got, Reference(stored).stack(decoder, TARGET, np.tri(3), SOURCE))


def test_cache_grows_in_a_loop(exe, start, stored):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0), 1, nn.LayerNorm(4))
    x = fed("x", [None, 5, 4])

    def step(at, _, cache):
        return at + 1, *encoder(x[:, at].unsqueeze(1), cache=cache)

    state = [paddle.zeros([], "int64"), x[:, :1], encoder.gen_cache(x)]
    _, last, _ = static.nn.while_loop(lambda at, *_: at < 5, step, state)
    start()
    expected = Reference(stored).stack(encoder, SOURCE, np.tri(5))[:, 4:]
    np.testing.assert_allclose(exe.run(None, {"x": SOURCE}, [last])[0], expected)


def test_attention_drops_weights_only_in_training(exe, start, main):
    _, weights = nn.MultiHeadAttention(4, 2, 0.5, need_weights=True)(paddle.to_tensor(SOURCE))
    start()
    dropped, whole = (exe.run(p, fetch_list=[weights])[0] for p in (main, main.clone(True)))
    np.testing.assert_allclose(whole.sum(3), np.ones((2, 2, 5)))
    np.testing.assert_allclose(dropped, (dropped > 0) * whole * 2)
    assert 0.3 < (dropped > 0).mean() < 0.7


def test_each_layer_of_an_encoder_has_its_own_parameters():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2)
    named = {key: p.name for key, p in encoder.named_parameters()}
    assert len(set(named.values())) == 32
    assert named["layers.1.self_attn.k_proj.weight"] == "linear_7.w_0"


def test_bad_sizes_raise():
    with pytest.raises(ValueError, match="3 heads do not divide 4"):
        nn.MultiHeadAttention(4, 3)
    with pytest.raises(ValueError, match=HERE + "batch, steps, features"):
        nn.MultiHeadAttention(4, 2)(paddle.zeros([2, 4]))
    with pytest.raises(ValueError, match=HERE + "2 heads of keys or values cannot serve 3"):
        F.scaled_dot_product_attention(*(paddle.zeros([1, 1, n, 4]) for n in (3, 2, 2)))
