"""Pointwise functions of tensors, a row for each call."""

from paddle_table import Row, Table
from scipy import special
from table_inputs import INPUTS, NONE_IN_PADDLE

ONLY_COMPLEX = "Paddle takes only complex numbers"

ROWS = [
    Row(
        "paddle.asin(unit * 2 - 1), paddle.acos(unit * 2 - 1)",
        "np.asin(unit * 2 - 1), np.acos(unit * 2 - 1)",
    ),
    Row("paddle.atan(x * 3), paddle.atan2(x, y)", "np.atan(x * 3), np.atan2(x, y)"),
    Row("paddle.asinh(x), paddle.acosh(positive + 1)", "np.asinh(x), np.acosh(positive + 1)"),
    Row("paddle.atanh(unit - 0.5), paddle.hypot(x, v)", "np.atanh(unit - 0.5), np.hypot(x, v)"),
    Row("paddle.sinc(x)", "np.sinc(x)"),
    Row("x.deg2rad(), x.rad2deg()", "np.deg2rad(x), np.rad2deg(x)"),
    Row(
        "paddle.stanh(x), paddle.stanh(x, 2.0, 3.0)",
        "1.7159 * np.tanh(0.67 * x), 3 * np.tanh(2 * x)",
        in_float32="Paddle rounds the scales",
    ),
    Row("paddle.erfinv(unit * 2 - 1)", "special.erfinv(unit * 2 - 1)"),
    Row(
        "paddle.lgamma(x * 2), paddle.gammaln(positive)",
        "special.gammaln(x * 2), special.gammaln(positive)",
    ),
    Row("paddle.digamma(x * 2)", "special.digamma(x * 2)"),
    Row("paddle.polygamma(positive, 2)", "special.polygamma(2, positive)"),
    Row("paddle.multigammaln(positive + 1, 3)", "special.multigammaln(positive + 1, 3)"),
    Row("paddle.i0(x * 9), paddle.i0e(x * 19)", "special.i0(x * 9), special.i0e(x * 19)"),
    Row("paddle.i1(x * 9), paddle.i1e(x * 19)", "special.i1(x * 9), special.i1e(x * 19)"),
    Row(
        "paddle.gammainc(positive, unit * 5)",
        "special.gammainc(positive, unit * 5)",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row(
        "paddle.gammaincc(positive.detach() * 9, unit * 30)",
        "special.gammaincc(positive * 9, unit * 30)",
        order=0,
    ),
    Row(
        "paddle.gammaincc(small.astype(unit.dtype) + 1, unit * 9)",
        "special.gammaincc(small + 1, unit * 9)",
    ),
    Row(
        "paddle.logit(unit), paddle.logit(unit, 0.25)",
        "special.logit(unit), special.logit(unit.clip(0.25, 0.75))",
    ),
    Row("paddle.logaddexp(x * 30, v)", "np.logaddexp(x * 30, v)"),
    Row(
        "paddle.frac(x * 3), paddle.sgn(x), +x, paddle.negative(x)",
        "np.modf(x * 3)[0], np.sign(x), x, -x",
    ),
    Row("paddle.copysign(x, y), paddle.copysign(x, -1.0)", "np.copysign(x, y), -abs(x)"),
    Row("paddle.signbit(odd[1:]), paddle.signbit(ints)", "np.signbit(odd[1:]), ints < 0", order=0),
    Row("paddle.nextafter(odd, odd.flip(0))", "np.nextafter(odd, odd[::-1])", order=0),
    Row("paddle.ldexp(x, small - 4)", "np.ldexp(x, small - 4)"),
    Row("paddle.ldexp(x, y)", "x * 2**y"),
    Row(
        "paddle.frexp(x * 100)",
        "np.frexp(x * 100)",
        gradient_differs="Paddle's passes through its logarithm",
    ),
    Row(
        "paddle.nan_to_num(odd), paddle.nan_to_num(odd, 1.0, 2.0, -3.0)",
        "np.nan_to_num(odd), np.nan_to_num(odd, True, 1, 2, -3)",
        order=0,
    ),
    Row("paddle.fmax(gaps, y), paddle.fmin(y, gaps)", "np.fmax(gaps, y), np.fmin(y, gaps)"),
    Row("paddle.heaviside(ints.astype(y.dtype), y)", "np.heaviside(ints, y)"),
    Row(
        "paddle.lerp(x, v, unit), paddle.lerp(x, y, 0.25)",
        "x + unit * (v - x), x + (y - x) / 4",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row("paddle.add(x, y, alpha=2), paddle.sub(x, y, alpha=3)", "x + 2 * y, x - 3 * y"),
    Row("paddle.mul(x, y), paddle.div(x, y), paddle.true_divide(x, y)", "x * y, x / y, x / y"),
    Row(
        "[paddle.div(ints, small - 7, rounding_mode=mode) for mode in ('floor', 'trunc')]",
        "ints // (small - 7), np.trunc(ints / (small - 7))",
    ),
    Row("paddle.clamp(x, -0.5, 0.5)", "x.clip(-0.5, 0.5)"),
    Row(
        "paddle.gcd(ints, small), paddle.lcm(ints, small)",
        "np.gcd(ints, small), np.lcm(ints, small)",
    ),
    Row(
        "ints << small, ints >> small, paddle.bitwise_invert(ints)",
        "ints << small, ints >> small, ~ints",
    ),
    Row(
        "paddle.bitwise_right_shift(ints, small, False)",
        "(ints.view('u8') >> small.view('u8')).view('i8')",
    ),
    Row("ints << small + 61, ints >> small + 61", "ints << small + 61, ints >> small + 61"),
    Row("paddle.bitwise_and(ints, small, paddle.zeros_like(ints))", "ints & small"),
    Row(
        "[f(ints, small) "
        "for f in (paddle.eq, paddle.ne, paddle.lt, paddle.le, paddle.gt, paddle.ge)]",
        "ints == small, ints != small, ints < small, ints <= small, ints > small, ints >= small",
    ),
    Row("paddle.less(x, y), paddle.greater(x, y)", "x < y, x > y"),
    Row(
        "odd.isposinf(), odd.isneginf(), odd.isreal()",
        "np.isposinf(odd), np.isneginf(odd), np.isreal(odd)",
    ),
    Row(
        "paddle.isclose(x, y, 0.5, 0.25), paddle.isclose(gaps, gaps, equal_nan=True)",
        "np.isclose(x, y, 0.5, 0.25), np.isclose(gaps, gaps, equal_nan=True)",
    ),
    Row("paddle.allclose(x, x + 1e-9), paddle.allclose(gaps, gaps)", "True, False"),
    Row(
        "ints.equal_all(ints), ints.equal_all(small), ints.equal_all(ints[1:])",
        "True, False, False",
    ),
    Row("paddle.angle(x), paddle.conj(x)", "np.angle(x), x"),
    Row("paddle.real(x), paddle.imag(x)", "x.real, x.imag", differs=ONLY_COMPLEX),
    Row(
        "(x * 1).atan_().lerp_(y, 0.5).square_().log_()",
        "np.log((np.atan(x) / 2 + y / 2) ** 2)",
        gradient_differs="Paddle refuses to change what a gradient needs",
    ),
    Row(
        "paddle.masked_fill_(x * 1, mask, 2.0), paddle.where_(mask, x * 1, y)",
        "np.where(mask, 2, x), np.where(mask, x, y)",
    ),
    Row(
        "paddle.bitwise_xor_(ints * 1, small), paddle.logical_not_(mask.clone())",
        "ints ^ small, ~mask",
    ),
    Row("paddle.less_than_(x * 1, y)", "x < y", order=0, differs="Paddle raises"),
    Row(
        "x.float(), x.double(), x.long(), x.int(), x.bool(), x.to('float64'), x.type_as(ints)",
        order=0,
    ),
    Row(
        "ints.view('int32'), ints.view('uint8').view('int16'), ints.astype('int32').view('int64')",
        "ints.view('i4'), ints.view('i2'), ints.astype('i4').view('i8')",
    ),
    Row("x.exp(), x.expm1(), x.sin(), x.cos(), x.tan(), x.sinh(), x.cosh(), x.tanh(), x.erf()"),
    Row(
        "[f(positive) for f in (paddle.log, paddle.log1p, paddle.log2, paddle.log10, paddle.rsqrt)]"
    ),
    Row("x.abs(), x.sign(), x.floor(), x.ceil(), x.trunc(), (x * 9).round(), x.round(1)", order=1),
    Row("x % y, x // y, ints % (small + 1), ints // 5, positive**y, small**2", order=1),
    Row("ints / 4", "ints / 4", in_float32="Paddle ignores the default dtype"),
    Row(
        "runs.view('int32'), runs.int().view('int64')",
        "runs.view('i4'), runs.astype('i4').view('i8')",
    ),
    Row("x.maximum(y), x.minimum(v), x.scale(2.0, 0.5, False), paddle.add_n([x, y])"),
]

test_row, test_row_as_in_paddle = Table(INPUTS, ROWS, {"special": special}).tests()
