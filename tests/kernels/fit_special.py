#!/usr/bin/env python3
"""Fit the ratios of polynomials behind the special functions. Needs mpmath.

    fit_special.py > src/kernel/special/fits.rs
"""

import mpmath as mp

mp.mp.dps = 80
POINTS = 80
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)


def fit(function, low, high, above, below):
    """Ascending coefficients of the given degrees, and the largest relative error.

    Each round solves a linear least-squares problem at Chebyshev's points, weighted by the last
    round's denominator (Sanathanan and Koerner's iteration).
    """
    xs = [low + (high - low) * mp.sin(mp.pi * (n + 0.5) / (2 * POINTS)) ** 2 for n in range(POINTS)]
    xs += [low + mp.mpf("1e-20")] * 20  # so that the constant term is right to its last bit
    ys = [function(x) for x in xs]
    denominator = [1]
    for _ in range(4):
        rows, sides = [], []
        for x, y in zip(xs, ys):
            weight = 1 / (y * mp.polyval(denominator[::-1], x))
            powers = [weight * x**n for n in range(max(above, below) + 1)]
            rows.append(powers[: above + 1] + [-y * power for power in powers[1 : below + 1]])
            sides.append(weight * y)
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(sides))[0])
        numerator, denominator = solution[: above + 1], [1, *solution[above + 1 :]]
    ratios = [mp.polyval(numerator[::-1], x) / mp.polyval(denominator[::-1], x) for x in xs]
    return numerator, denominator, max(abs(ratio / y - 1) for ratio, y in zip(ratios, ys))


def atan(s):
    return (mp.atan(mp.sqrt(s)) / mp.sqrt(s) - 1) / s


def erfinv(s):
    u = (s + 1) ** 2 - 1
    return mp.erfinv(-mp.expm1(-u)) / u


def lgamma(u):
    return mp.loggamma(u + 0.5) / ((u - 0.5) * (u - 1.5))


def stirling(s):
    x = 1 / mp.sqrt(s)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma(t):
    x = 1 / t - 1
    return (mp.digamma(x) - mp.log((x + 1) / (DIGAMMA_ROOT + 1))) * x / (x - DIGAMMA_ROOT)


def cot(s):
    r = mp.sqrt(s)
    return mp.pi * r * mp.cot(mp.pi * r) / (1 - 4 * s)


FITS = [
    ("ATAN", "`(atan(t) / t − 1) / t²` in `t²`, for `t` up to 1", atan, 0, 1, 6, 6),
    ("ERFC", "`erfc(x) · exp(x²)`, for `x` up to 28", lambda x: mp.erfc(x) * mp.exp(x * x), 0, 28, 9, 10),
    ("ERFINV", "`erfinv(x) / u` in `√(1 + u) − 1`, where `u = −ln(1 − x)`, for any `f64` below 1", erfinv, 0, 5.2, 10, 10),
    ("LGAMMA", "`lgamma(x) / ((x − 1)(x − 2))` in `x − ½`, for `x` from ½ to 8", lgamma, 0, 7.5, 10, 10),
    ("STIRLING", "`x` times what Stirling's formula misses of `lgamma(x)`, in `1 / x²`, for `x` from 8", stirling, 0, 1 / 64, 2, 2),
    ("SINC", "`sin(πx) / (πx)` in `x²`, for `x` up to ½", lambda s: mp.sincpi(mp.sqrt(s)), 0, 0.25, 4, 3),
    ("DIGAMMA", "`(digamma(x) − ln((x + 1) / (root + 1))) · x / (x − root)` in `1 / (x + 1)`", digamma, 0, 1, 9, 9),
    ("COT", "`πx · cot(πx) / (1 − 4x²)` in `x²`, for `x` up to ½", cot, 0, 0.25, 3, 4),
]  # fmt: skip


def main():
    print("//! Written by `tests/kernels/fit_special.py`.\n")
    print("/// The coefficients of a numerator and of a denominator, each from the constant term up.")
    print("pub type Fit<const ABOVE: usize, const BELOW: usize> = ([f64; ABOVE], [f64; BELOW]);")
    for name, doc, function, low, high, above, below in FITS:
        *polynomials, error = fit(function, mp.mpf(low), mp.mpf(high), above, below)
        lists = [[float(coefficient) for coefficient in polynomial] for polynomial in polynomials]
        print(f"\n/// {doc}.\n/// Its relative error is {float(error):.0e}.\n#[rustfmt::skip]")
        print(f"pub const {name}: Fit<{above + 1}, {below + 1}> = (")
        for numbers in lists:
            lines = [", ".join(map(repr, numbers[n : n + 4])) for n in range(0, len(numbers), 4)]
            print("    [" + ",\n     ".join(lines) + "],")
        print(");")


if __name__ == "__main__":
    main()
