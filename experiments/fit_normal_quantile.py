"""Fit the rational functions in scm/engine/special.py, and print their coefficients and errors.

With x = 2u - 1 and w = -log(1 - x^2), the normal quantile of u is x * R(sqrt(3 + w) - sqrt(3)) for w in [0, 45].
"""

import mpmath as mp

mp.mp.dps = 70
POINTS = 120


def exact(r):
    x = mp.sqrt(1 - mp.exp(3 - (r + mp.sqrt(3)) ** 2))
    return mp.sqrt(2) * mp.erfinv(x) / x


def fit(numerator_degree, denominator_degree):
    """Least squares in the relative error at Chebyshev points, linearised by the previous denominator."""
    nodes = [(mp.sqrt(48) - mp.sqrt(3)) * (1 - mp.cos(mp.pi * (i + 0.5) / POINTS)) / 2 for i in range(POINTS)]
    values, scales = [exact(r) for r in nodes], [mp.mpf(1)] * POINTS
    for _ in range(5):
        rows = [
            [r**j / (f * q) for j in range(numerator_degree + 1)]
            + [-(r**j) / q for j in range(1, denominator_degree + 1)]
            for r, f, q in zip(nodes, values, scales)
        ]
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix([1 / q for q in scales]))[0])
        numerator, denominator = solution[: numerator_degree + 1], [1, *solution[numerator_degree + 1 :]]
        scales = [mp.polyval(denominator[::-1], r) for r in nodes]
    error = max(abs(mp.polyval(numerator[::-1], r) / (q * f) - 1) for r, f, q in zip(nodes, values, scales))
    return [float(c) for c in numerator], [float(c) for c in denominator], float(error)


if __name__ == "__main__":
    for degrees in (15, 14), (7, 6):
        print(*fit(*degrees), sep="\n")
