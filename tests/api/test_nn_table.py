"""The functions and stateless layers of `nn`, a row for each call."""

import nn_references
import numpy as np
from paddle_table import Row, Table, pattern

rng = np.random.default_rng(0)
INPUTS = {
    **{name: rng.normal(size=(3, 4)) for name in "xyz"},
    "chances": rng.uniform(0.05, 0.95, (3, 4)),
    "weights": rng.uniform(0.5, 2, 4),
    "signs": rng.choice([-1, 1], (3, 4)),
    "classes": [2, 0, 2],
    "listed": [[3, 0, -1, 1], [0, 1, 2, -1], [-1, 2, 0, 0]],
    "line": rng.normal(size=(2, 3, 5)),
    "image": rng.normal(size=(2, 4, 4, 6)),
    "volume": rng.normal(size=(1, 2, 4, 4, 5)),
    "grid": rng.uniform(-1.6, 1.6, (2, 3, 2, 2)),
    "grid3": rng.uniform(-1.3, 1.3, (1, 2, 2, 3, 3)),
    "theta": rng.normal(size=(2, 2, 3)),
    "theta3": rng.normal(size=(1, 3, 4)),
    "forms": rng.normal(size=(2, 4, 4)),
    "frames": rng.normal(size=(5, 3, 4)),
    "joint": rng.normal(size=(3, 5, 4, 4)),
    "words": np.int32([[1, 1, 2], [2, 1, 0], [1, 0, 0]]),
    "steps": [5, 4, 2],
    "counts": [3, 2, 1],
}
UNIT_GRID = "np.stack([*np.meshgrid({}, {}), np.ones((3, 4))], -1)"
SIZES_ROUND = "it computes coordinates in float32"
SCALARS_ROUND = "it rounds its options to float32"
NO_GRADIENT = "it gives one of the inputs no gradient"

ACTIVATIONS = [
    Row("nn.CELU(0.5)(x)", "np.where(x > 0, x, 0.5 * np.expm1(x / 0.5))"),
    Row("nn.SELU(1.5, 2.0)(x)", "1.5 * np.where(x > 0, x, 2 * np.expm1(x))"),
    Row("F.selu(x), F.celu(x), F.logsigmoid(x), nn.SiLU()(x)", in_float32=SCALARS_ROUND),
    Row("nn.GLU()(x)", "x[:, :2] * sigmoid(x[:, 2:])"),
    Row("F.swiglu(x), F.swiglu(x, y)", "(x * sigmoid(x))[:, :2] * x[:, 2:], x * sigmoid(x) * y"),
    Row("nn.Hardshrink()(x), F.hardshrink(x, 1.0)", "x * (abs(x) > 0.5), x * (abs(x) > 1)"),
    Row("nn.Softshrink(0.25)(x)", "np.sign(x) * relu(abs(x) - 0.25)"),
    Row("F.softshrink(input=x, lambd=0.25), F.cross_entropy(x, target=classes)"),
    Row("nn.Tanhshrink()(x)", "x - np.tanh(x)"),
    Row("nn.ThresholdedReLU(0.25, -2.0)(x)", "np.where(x > 0.25, x, -2)"),
    Row(
        "nn.Maxout(2)(image), F.maxout(image, 3, -1)",
        "image.reshape(2, 2, 2, 4, 6).max(2), image.reshape(2, 4, 4, 2, 3).max(-1)",
    ),
    Row("nn.Softmax2D()(image)", "np.exp(image) / np.exp(image).sum(1, keepdims=True)"),
    Row("F.prelu(image, weights)", "np.where(image > 0, image, image * weights[:, None, None])"),
    Row("F.prelu(frames, weights, 'NLC')", "np.where(frames > 0, frames, frames * weights)"),
    Row("nn.PReLU(init=0.5)(x), filled(nn.PReLU(4))(x)"),
    Row("F.rrelu(x, 0.25, 0.75, False)", "np.where(x > 0, x, x / 2)"),
    Row(
        "F.relu_(x * 1), F.elu_(x * 1, 2.0), F.hardtanh_(x * 1), F.leaky_relu_(x * 1, 0.5), "
        "F.softmax_(x * 1, 0), F.tanh_(x * 1), F.thresholded_relu_(x * 1), F.silu(x * 1, True)",
        gradient_differs="it overwrites what the gradients need",
    ),
    Row(
        "F.bilinear(x, y, forms), filled(nn.Bilinear(4, 4, 2))(x, y)",
        "np.einsum('ni,oij,nj->no', x, forms, y), "
        "np.einsum('ni,oij,nj->no', x, pattern((2, 4, 4)) / 2, y) + pattern((1, 2), 1) / 2",
    ),
    Row("F.embedding(classes, x, scale_grad_by_freq=True)", "x[classes]", order=0),
]

PADDING = [
    *(
        Row(f"F.pad(image, [1, 2, 3, 0], '{mode}')", f"pad_images(image, 1, 2, 3, 0, '{theirs}')")
        for mode, theirs in [
            ("constant", "constant"),
            ("reflect", "reflect"),
            ("replicate", "edge"),
            ("circular", "wrap"),
        ]
    ),
    Row("F.pad(x, [1, 0, 2, 3], value=0.5)", "np.pad(x, [(1, 0), (2, 3)], constant_values=0.5)"),
    Row("F.pad(x, [1, 0, 2, 3], pad_from_left_axis=False)", "np.pad(x, [(2, 3), (1, 0)])"),
    Row("F.pad(image, [1, 2])", "pad_images(image, 1, 2, 0, 0, 'constant')"),
    Row("F.pad(image, [-1, 1, 0, -2])", "pad_images(image[:, :, :2, 1:], 0, 1, 0, 0, 'constant')"),
    Row(
        "F.pad(line, [2, 1], 'reflect', data_format='NLC')",
        "np.pad(line, [(0, 0), (2, 1), (0, 0)], 'reflect')",
    ),
    Row("F.pad(image, paddle.to_tensor([1, 0, 2, 1], 'int32'), 'replicate', data_format='NHWC')"),
    Row("F.zeropad2d(image, [1, 0, 2, 1]), nn.ZeroPad2D(1, 'NHWC')(image), nn.ZeroPad1D(2)(line)"),
    Row("nn.Pad1D([1, 2], 'circular')(line), nn.Pad2D(1, value=2.0)(image), nn.Pad3D(1)(volume)"),
    Row("nn.ConstantPad1d(1, 3.0)(line), nn.CircularPad2d([0, 1, 2, 0])(image)"),
    Row("nn.ReflectionPad3d([1, 0, 2, 1, 0, 1])(volume), nn.ReplicationPad1d(7)(line)"),
]

RESIZING = [
    Row("F.interpolate(image, scale_factor=[2, 3])", "image.repeat(2, 2).repeat(3, 3)"),
    Row("F.interpolate(image, [3, 8])", "image[:, :, :3][..., [0, 0, 1, 2, 3, 3, 4, 5]]"),
    Row("nn.UpsamplingNearest2D(None, 1.5, 'NHWC')(image), F.upsample(volume, [2, 8, 3])"),
    *(
        Row(
            f"F.interpolate(image, [7, 4], mode='bilinear'{options})",
            expected,
            in_float32=SIZES_ROUND,
        )
        for options, expected in [
            ("", "at_grid(image, centres(4, 7), centres(6, 4))"),
            (", align_corners=True", "at_grid(image, np.linspace(0, 3, 7), np.linspace(0, 5, 4))"),
            (", align_mode=1", "at_grid(image, np.arange(7) * 4 / 7, np.arange(4) * 1.5)"),
        ]
    ),
    Row(
        "F.interpolate(line, None, 1.5, 'linear'), "
        "nn.Upsample(None, 1.5, 'linear', recompute_scale_factor=True)(line)",
        "at_rows(line, centres(1, 1.5)[0] + np.arange(7) / 1.5), at_rows(line, centres(5, 7))",
        in_float32=SIZES_ROUND,
    ),
    Row(
        "F.interpolate(image, [1, 1], mode='bilinear')",
        "image[:, :, 1:3, 2:4].mean((2, 3), keepdims=True)",
        differs="it takes the first element",
    ),
    Row("F.interpolate(image, None, 2, 'bilinear'), F.interpolate(image, None, 0.5, 'bilinear')"),
    Row("nn.UpsamplingBilinear2D([5, 3], None, 'NHWC')(image)", in_float32=SIZES_ROUND),
    Row("F.interpolate(line, [4], None, 'linear', data_format='NWC')"),
    Row("F.interpolate(volume, [3, 5, 2], mode='trilinear')", in_float32=SIZES_ROUND),
    Row("F.interpolate(image, [7, 4], mode='bicubic')", in_float32=SIZES_ROUND),
    Row("F.interpolate(image, [5, 9], None, 'bicubic', True)", in_float32=SIZES_ROUND),
    Row("F.interpolate(image, [3, 2], mode='bilinear', antialias=True)", in_float32=SIZES_ROUND),
    Row("F.interpolate(image, [6, 4], mode='bicubic', antialias=True)", in_float32=SIZES_ROUND),
    Row(
        "F.interpolate(image, [2, 2], mode='area')",
        "image.reshape(2, 4, 2, 2, 2, 3).mean((3, 5))",
        in_float32=SCALARS_ROUND,
    ),
    Row("F.interpolate(image, paddle.shape(volume)[3:], mode='bilinear')", in_float32=SIZES_ROUND),
]

SAMPLING = [
    Row(
        "F.grid_sample(image, grid)",
        "at_points(image, (grid[..., 1] + 1) * 1.5, (grid[..., 0] + 1) * 2.5)",
    ),
    Row(
        "F.grid_sample(image, grid, padding_mode='border', align_corners=False)",
        "at_points(image, *np.moveaxis((grid * [3, 2] + [2.5, 1.5]).clip(0, [5, 3]), -1, 0)[::-1])",
    ),
    Row("[F.grid_sample(image, grid * 3, 'bilinear', 'reflection', at) for at in (True, False)]"),
    Row("[F.grid_sample(image, grid, 'nearest', beyond) for beyond in ('zeros', 'reflection')]"),
    Row("F.grid_sample(volume, grid3, align_corners=False)", order=1),
    Row(
        "F.affine_grid(theta, [2, 1, 3, 4])",
        UNIT_GRID.format("np.linspace(-1, 1, 4)", "[-1, 0, 1]") + " @ theta.mT[:, None]",
    ),
    Row("F.affine_grid(theta, [2, 1, 3, 4], False), F.affine_grid(theta3, [1, 1, 2, 3, 4], False)"),
]

REARRANGING = [
    Row(
        "F.unfold(image, [2, 3])",
        "windows(image, 2, 3).transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 12)",
    ),
    Row("F.unfold(image, 2, [2, 1], [1, 0, 2, 1], [1, 2]), nn.Unfold(2, 2, [0, 1], 3)(image)"),
    Row("F.fold(F.unfold(image, 2, 2, 1), [4, 6], 2, 2, 1)", "image"),
    Row("F.fold(joint.flatten(1, 2), 3, 2), nn.Fold([3, 5], 2, 2, [1, 0], 2)(joint.flatten(1, 2))"),
    Row(
        "nn.PixelShuffle(2)(image)",
        "image.reshape(2, 2, 2, 4, 6).transpose(0, 3, 1, 4, 2).reshape(2, 1, 8, 12)",
    ),
    Row("nn.PixelUnshuffle(2)(F.pixel_shuffle(image, 2))", "image"),
    Row(
        "F.pixel_shuffle(joint.tile([1, 1, 1, 2]), 2, 'NHWC'), F.pixel_unshuffle(image, 2, 'NHWC')"
    ),
    Row(
        "nn.ChannelShuffle(2)(image), F.channel_shuffle(image, 2, 'NHWC')",
        "image[:, [0, 2, 1, 3]], image[..., [0, 3, 1, 4, 2, 5]]",
    ),
    Row("F.temporal_shift(joint, 3), F.temporal_shift(image, 2, 0.4, None, 'NHWC')"),
]

POOLING = [
    Row(
        "nn.MaxPool2D(3, 2, 1, True)(image)",
        "largest_in(image, [(0, 2), (1, 4)], [(0, 2), (1, 4), (3, 6)])",
    ),
    Row("F.max_pool1d(line, 2, None, 0, True, True), F.max_pool3d(volume, 2, return_mask=True)"),
    Row(
        "F.adaptive_max_pool2d(image, [3, 4], True)",
        "largest_in(image, [(0, 2), (1, 3), (2, 4)], [(0, 2), (1, 3), (3, 5), (4, 6)])",
    ),
    Row("nn.AdaptiveMaxPool1d(2, True)(line), F.adaptive_max_pool3d(volume, [1, None, 3], True)"),
    Row(
        "F.max_unpool2d(*F.max_pool2d(image, 2, return_mask=True), 2)",
        "image * (image == image.reshape(2, 4, 2, 2, 3, 2).max((3, 5)).repeat(2, 2).repeat(2, 3))",
    ),
    Row("nn.MaxUnPool1D(2)(*F.max_pool1d(line, 2, return_mask=True), [2, 3, 5])"),
    Row("nn.MaxUnPool3D(2, output_size=[4, 4, 5])(*F.max_pool3d(volume, 2, return_mask=True))"),
    Row(
        "nn.LPPool2D(2, [2, 3], 1)(image)",
        "np.sqrt((windows(image, 2, 3) ** 2).sum((4, 5)))",
        in_float32=SCALARS_ROUND,
    ),
    Row("F.lp_pool1d(line.abs(), 3, 2, 2, 0, True, 'NLC')", in_float32=SCALARS_ROUND),
    Row("F.lp_pool2d(image, float('inf'), 2)", gradient_differs="it is wrong for inf"),
    Row("nn.FractionalMaxPool2D([3, 4], None, 0.7, True)(image)"),
    Row("F.fractional_max_pool2d(image, [2, 3], 2, 0.3)"),
    Row("nn.FractionalMaxPool3D(3, None, 0.4)(volume)"),
]

SIGNS = "signs.astype(x.dtype)"
LOSSES = [
    Row(
        "F.kl_div(x, chances, 'none')",
        "chances * (np.log(chances) - x)",
        gradient_differs=NO_GRADIENT,
    ),
    Row(
        "nn.KLDivLoss('batchmean', True)(x, y)",
        "(np.exp(y) * (y - x)).sum() / 3",
        gradient_differs=NO_GRADIENT,
    ),
    Row("F.kl_div(x, (signs > 0).astype(x.dtype))", "-(x * (signs > 0)).mean()"),
    Row(
        "F.log_loss(chances[:, :1], (signs[:, :1] > 0).astype(chances.dtype), 0.01)",
        "-np.log(np.where(signs > 0, chances, 1 - chances) + 0.01)[:, :1]",
        in_float32="it has no float64 form",
    ),
    Row(
        "F.sigmoid_focal_loss(x, (signs > 0).astype(x.dtype), reduction='none')",
        "-np.log(sigmoid(x * signs)) * sigmoid(-x * signs) ** 2 * (0.5 - signs / 4)",
    ),
    Row("F.sigmoid_focal_loss(x, (signs > 0).astype(x.dtype), weights[:1], 0.5, 1.5)"),
    Row("nn.PoissonNLLLoss()(x, chances)", "(np.exp(x) - chances * x).mean()"),
    Row("F.poisson_nll_loss(chances, x.exp(), False, True, 0.125, 'none')"),
    Row(
        "nn.GaussianNLLLoss(True, reduction='sum')(x, y, chances)",
        "-np.log(np.exp(-((x - y) ** 2) / chances / 2) / np.sqrt(2 * np.pi * chances)).sum()",
        gradient_differs=NO_GRADIENT,
    ),
    Row("F.gaussian_nll_loss(x, y, chances[:, 0], epsilon=0.5)", order=0),
    Row(
        "F.label_smooth(chances, epsilon=0.25), F.label_smooth(chances, weights.detach(), 0.5)",
        "chances * 0.75 + 0.25 / 4, (chances + weights) / 2",
        order=0,
    ),
    Row(f"nn.MarginRankingLoss(0.5, 'none')(x, y, {SIGNS})", "relu(0.5 - signs * (x - y))"),
    Row(f"nn.HingeEmbeddingLoss(0.5)(x, {SIGNS})", "np.where(signs > 0, x, relu(0.5 - x)).mean()"),
    Row("nn.SoftMarginLoss('sum')(x, signs)", "np.log1p(np.exp(-x * signs)).sum()"),
    Row("nn.CosineEmbeddingLoss(-0.5, 'none')(x, y, signs[:, 0])"),
    Row(
        "nn.MultiLabelSoftMarginLoss(weights, 'none')(x, (signs > 0).astype(x.dtype))",
        "-(np.log(sigmoid(x * signs)) * weights).mean(1)",
    ),
    Row(
        "nn.MultiMarginLoss(2, 0.5, weights, 'none')(x, classes)",
        "((relu(0.5 - x[range(3), classes, None] + x) ** 2).sum(1) - 0.25) * weights[classes] / 4",
    ),
    Row("F.multi_margin_loss(x, classes)", in_float32=SCALARS_ROUND),
    Row("nn.MultiLabelMarginLoss('none')(x, listed)", "multi_label_margin(x, listed)"),
    Row(
        "nn.PairwiseDistance(3, keepdim=True)(x, y)",
        "distance(x, y, 3)[:, None]",
        in_float32=SCALARS_ROUND,
    ),
    Row(
        "nn.TripletMarginLoss(2.0, 1, swap=True, reduction='none')(x, y, z)",
        "relu(2 + distance(x, y, 1) - np.minimum(distance(x, z, 1), distance(y, z, 1)))",
    ),
    Row(
        "F.triplet_margin_with_distance_loss(x, y, z, lambda a, b: (a * b).sum(1).abs(), 2.0), "
        "nn.TripletMarginWithDistanceLoss()(x, y, z)",
        "relu(2 + abs((x * y).sum(1)) - abs((x * z).sum(1))).mean(), "
        "relu(1 + distance(x, y) - distance(x, z)).mean()",
    ),
    Row("F.npair_loss(x, y, classes, 0.5)", in_float32="it makes float32 targets"),
    Row(
        "F.margin_cross_entropy(chances, classes, 1.5, 0.25, 0.125, 4, None, True, None)",
        "arcface(chances, classes, 1.5, 0.25, 0.125, 4)",
        differs="it runs only on a GPU",
    ),
    Row("filled(nn.HSigmoidLoss(4, 5))(x, classes + 2)", gradient_differs="it raises"),
    Row("F.hsigmoid_loss(x, classes, 4, forms[0], None, listed, (listed > 1).astype('int64'))"),
]

ALIGNMENTS = [
    Row(
        "F.ctc_loss(frames, words, steps, counts, reduction='none')",
        "ctc(frames, words, steps, counts)",
        in_float32="its float64 form is only as exact as float32",
    ),
    Row(
        "nn.CTCLoss(3)(frames, words, steps, counts)",
        "(ctc(frames, words, steps, counts, 3) / counts).mean()",
        in_float32="its float64 form is only as exact as float32",
    ),
    Row(
        "F.ctc_loss(frames, words, steps - 2, counts - 1, reduction='none')",
        "ctc(frames, words, steps - 2, counts - 1)",
        differs="it crashes on an empty label",
        order=1,
    ),
    Row(
        "F.ctc_loss(frames, words, steps - 2, counts, 0, 'none')[:2]",
        "np.array([np.inf, ctc(frames, words, steps - 2, counts)[1]])",
        differs="it gives 0 for labels that do not fit",
        order=0,
    ),
    Row("nn.CTCLoss(0, 'sum', True)(frames, words, steps - counts // 3 * 2, counts)", order=1),
    Row(
        "nn.RNNTLoss(0, 0.0, 'none')(F.log_softmax(joint), words, steps.astype('int32'), "
        "counts.astype('int32'))",
        "transducer(joint, words, steps, counts)",
    ),
]

TRAINED = (
    "(m := filled(nn.Linear(4, 2)), o := paddle.optimizer.{}, parameters=m.parameters()), "
    "[(o.clear_grad(), (m(x) ** 2).sum().backward(), o.step()) for _ in range(8)], m.weight)[-1]"
)
CLIPPED = (
    "(m := filled(nn.Linear(4, 2)), (m(x) ** 2).sum().backward(), "
    "nn.utils.{}, m.weight.grad, m.bias.grad)[2:]"
)
SEARCHED = (
    "nn.dynamic_decode(nn.BeamSearchDecoder(filled(nn.GRUCell(3, 4)), 0, {}, 3, "
    "filled(nn.Embedding(5, 3)), filled(nn.Linear(4, 5))), x * 4, 5, return_length=True)"
)
EAGER = {"order": 0, "static": False}
WITH_STATE = [
    *(
        Row(TRAINED.format(start), in_float32=SCALARS_ROUND, **EAGER)
        for start in [
            "NAdam(0.05, 0.75, 0.5, 0.125, 0.5, weight_decay=0.25",
            "RAdam(0.05, 0.5, 0.875, 0.125",
            "ASGD(0.02, 3",
            "Rprop(0.1, (0.03, 0.15), etas=(0.25, 1.5)",
        ]
    ),
    Row(
        "(m := filled(nn.Linear(4, 2)), o := paddle.optimizer.LBFGS(0.5, 4, 9, history_size=2, "
        "parameters=m.parameters()), [o.step(lambda: (o.clear_grad(), loss := (m(x) ** 2).sum(), "
        "loss.backward())[1]) for _ in range(2)], m.weight, x)[2:]",
        **EAGER,
    ),
    Row(CLIPPED.format("clip_grad_norm_(m.parameters(), 0.5)"), **EAGER),
    Row(CLIPPED.format("clip_grad_norm_(m.weight, 0.5, float('inf'))"), **EAGER),
    Row(CLIPPED.format("clip_grad_norm_(m.parameters(), 1000, 1)"), **EAGER),
    Row(CLIPPED.format("clip_grad_value_(m.parameters(), 0.25)"), **EAGER),
    Row(
        "(m := nn.Linear(2, 4), nn.utils.vector_to_parameters(x.flatten(), m.parameters()), "
        "m.bias, nn.utils.parameters_to_vector(m.parameters()))[2:]",
        "x[2], x.ravel()",
        **EAGER,
    ),
    Row(
        "[filled(nn.utils.weight_norm(nn.Conv1D(3, 2, 2), dim=dim))(line) for dim in (0, 2)]",
        static=False,
    ),
    Row("nn.utils.weight_norm(filled(nn.Linear(4, 2)), dim=None)(x)", static=False),
    Row("filled(nn.SpectralNorm([2, 4, 4], 1, 2, dtype=forms.dtype))(forms)", **EAGER),
    Row(
        "nn.SpectralNorm([3, 4], 0, 60, dtype=x.dtype)(x)",
        "x / np.linalg.norm(x, 2)",
        order=1,
        static=False,
        gradient_differs="it differentiates by the vectors that it starts from",
    ),
    Row(
        "(m := filled(nn.Embedding(3, 4, max_norm=1.5, norm_type=1.0)), "
        "m.weight.set_value(x + 1), m(classes), m.weight)[2:]",
        "(rows := (x + 1) * 1.5 / (abs(x + 1).sum(1, keepdims=True) + 1e-7))[classes], "
        "np.stack([rows[0], x[1] + 1, rows[2]])",
        **EAGER,
    ),
    Row(
        "F.adaptive_log_softmax_with_loss(x, (listed[:, 0] + 1) * 3 // 2, forms[0], "
        "[[y.T, z[:, :2]], [forms[1], z.T]], [2, 4, 7], weights)"
    ),
    Row("F.gather_tree(listed.reshape([3, 2, 2]), (signs > 0).astype('int64').reshape([3, 2, 2]))"),
    *(Row(SEARCHED.format(end), **EAGER) for end in (1, 3)),
    Row("nn.Conv2D(2, 6, [3, 2], weight_attr=nn.initializer.Dirac(2)).weight", **EAGER),
    Row(
        "nn.Conv2DTranspose(1, 1, 4, weight_attr=nn.initializer.Bilinear()).weight[0, 0]",
        "np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16",
        differs="its filter is lopsided",
        **EAGER,
    ),
    Row("nn.Unflatten(1, [2, -1])(image)", "image.reshape(2, 2, 2, 4, 6)"),
]

ROWS = ACTIVATIONS + PADDING + RESIZING + SAMPLING + REARRANGING + POOLING + LOSSES + ALIGNMENTS
ROWS += WITH_STATE
test_row, test_row_as_in_paddle = Table(
    INPUTS, ROWS, vars(nn_references) | {"pattern": pattern}
).tests()
