"""The shared arithmetic, against the maths library and against probability."""

import math

import numpy as np
import pytest

from gpuboost.formulas import elementary, fixed_point, random, thresholds


def any_float32(n):
    values = np.random.default_rng(0).integers(2**32, size=n, dtype=np.uint32).view(np.float32)
    return values[np.isfinite(values)]


def test_exp_is_accurate_and_saturates():
    x = np.concatenate([np.linspace(-708, 708, 100_001), np.linspace(-1, 1, 10_001)])
    np.testing.assert_allclose(elementary.exp(x), np.exp(x), rtol=1e-14)
    assert elementary.exp(0.0) == 1
    np.testing.assert_array_equal(elementary.exp([-np.inf, 1e9]), elementary.exp([-708, 708]))
    assert np.isnan(elementary.exp(np.nan))


def test_log_is_accurate_even_near_one():
    steps = np.geomspace(1e-16, 0.5, 1000)
    x = np.concatenate([np.geomspace(1e-307, 1e308, 100_001), 1 + steps, 1 - steps])
    np.testing.assert_allclose(elementary.log(x), np.log(x), rtol=1e-14)
    special = elementary.log([0, -1, np.inf, np.nan, 1])
    np.testing.assert_array_equal(special, [-np.inf, np.nan, np.inf, np.nan, 0])


def test_ordered_bits_sort_as_the_numbers_do():
    x = np.unique([*any_float32(10_000), -np.inf, 0, np.inf]).astype(np.float64)
    bits = elementary.ordered_bits(x)
    assert (bits[1:] > bits[:-1]).all()
    assert elementary.ordered_bits(-0.0) == elementary.ordered_bits(0.0)


def total(terms):
    buckets = np.zeros(fixed_point.TOTAL_SIZE, np.int64)
    np.add.at(buckets, *fixed_point.bucket_term(terms))
    return fixed_point.total_of(buckets)


def test_totals_of_float32_terms_are_exact():
    terms = any_float32(50_000).astype(np.float64)
    assert total(terms) == math.fsum(terms)
    assert total(np.concatenate([terms, [1e-30], -terms])) == np.float32(1e-30)


def test_totals_round_each_term_without_bias_and_report_overflow():
    terms = np.random.default_rng(0).lognormal(size=200_000)
    assert total(terms) == pytest.approx(math.fsum(terms), rel=1e-9)
    assert total(np.array([1.0, 1e300])) == total(np.array([np.inf])) == math.inf


@pytest.mark.parametrize("value", [0.003, 0.5, -0.25, -1234.9, 7.0])
def test_narrow_rounding_is_unbiased_and_independent(value):
    x, n = np.float32(value), 400_000
    grad, hess = fixed_point.quantise(x, x, 1.0, 1.0, True, 99, np.arange(n))
    variance = (x % 1) * (1 - x % 1)
    for rounded in (grad, hess):
        assert set(np.unique(rounded)) == {np.floor(x), np.ceil(x)}
        assert abs(rounded.mean() - float(x)) <= 4 * np.sqrt(variance / n)
    assert abs(np.cov(grad, hess)[0, 1]) <= 4 * variance / np.sqrt(n)


def test_wide_rounding_is_to_nearest():
    x = np.random.default_rng(0).normal(size=10_000).astype(np.float32)
    grad, _ = fixed_point.quantise(x, x, 2.0**10, 1.0, False, 99, np.arange(len(x)))
    assert np.abs(grad - x.astype(np.float64) * 2**10).max() <= 0.5


@pytest.mark.parametrize("scale", [2.0**-100, 1, 2.0**100])
@pytest.mark.parametrize(("outlier", "bits"), [(3.99, 15), (3.99 * 2**20, 30)])
def test_the_largest_gradient_uses_every_bit(scale, outlier, bits):
    grad = np.float32(scale) * np.array([outlier, *[1] * 999], np.float32)
    exponents = fixed_point.exponent_field(grad)
    statistics = exponents.max(), exponents.sum(), len(grad)
    narrow, unit, _, _ = fixed_point.choose_units(*statistics, *statistics, True)
    assert narrow == (bits == fixed_point.NARROW_BITS)
    assert 2 ** (bits - 1) <= grad[0] / unit < 2**bits


def assert_uniform(cells, n_cells):
    expected = len(cells) / n_cells
    chi_squared = ((np.bincount(cells, minlength=n_cells) - expected) ** 2 / expected).sum()
    assert abs(chi_squared - n_cells) < 5 * np.sqrt(2 * n_cells)


STREAMS = {
    "rows": lambda i: random.draw(12345, i),
    "keys": lambda i: random.draw(i, 7),
    "seeds": lambda i: random.tree_key(i, 0, 0),
    "high seeds": lambda i: random.tree_key(i << 32, 0, 0),
    "rounds and trees": lambda i: random.tree_key(0, i >> 9, i & 511),
}


@pytest.mark.parametrize("name", STREAMS)
def test_hashes_are_uniform_alone_and_in_pairs(name):
    bits = STREAMS[name](np.arange(2**18))
    assert_uniform(bits >> 22, 1024)
    assert_uniform(bits & 1023, 1024)
    assert_uniform((bits[::2] >> 27) * 32 + (bits[1::2] >> 27), 1024)


def test_each_input_bit_flips_each_output_bit_half_the_time():
    key, counter = np.random.default_rng(0).integers(2**32, size=(2, 20_000), dtype=np.uint32)
    for flip in np.uint32(1) << np.arange(32, dtype=np.uint32):
        for other in (random.draw(key ^ flip, counter), random.draw(key, counter ^ flip)):
            changed = (random.draw(key, counter) ^ other).view(np.uint8).reshape(-1, 4)
            np.testing.assert_allclose(np.unpackbits(changed, axis=1).mean(axis=0), 0.5, atol=0.02)


def test_a_threshold_is_the_least_float64_that_rounds_to_it():
    narrow = any_float32(50_000)
    wide = thresholds.from_float32(narrow)
    np.testing.assert_array_equal(wide.astype(np.float32), narrow)
    assert (np.nextafter(wide, -np.inf).astype(np.float32) < narrow).all()
    np.testing.assert_array_equal(thresholds.to_float32(wide), narrow)
    assert not thresholds.needs_float64(wide).any()
