"""Shapley values of a tree, as integrals over the chance t that each feature is known.

A split sends a row its own way if the feature is known, and else both ways by cover. So at
each t the row takes the split's lighter side with some chance, and the tree has an expected
value. A feature's Shapley value is the integral, from 0 to 1, of that value's derivative by
the feature's own t. With d features on a path the derivative is a polynomial of degree
d − 1, which Gauss-Legendre quadrature integrates exactly from ⌈d / 2⌉ points.

At a split and a point:

share   the lighter side's part of the cover
lean    1 − share if the row goes there and −share if not; 0 if the row has left the path at
        an earlier split on this feature, for then the feature cannot be known here
known   the chance that the feature is known, given the earlier splits on it
slope   the derivative of `known` by t
reach   the chance of coming to the split, times the point's weight
heavy, light   the expected values of the two sides

The chances are the lighter side's so that a rare, large leaf does not cancel its sibling.
"""

from gpuboost.formulas.tracer import F32, Formula


@Formula
def light_chance(share: F32, known: F32, lean: F32) -> F32:
    return share + known * lean


@Formula
def split_value(heavy: F32, light: F32, chance: F32) -> F32:
    return heavy + chance * (light - heavy)


@Formula
def split_effect(reach: F32, slope: F32, heavy: F32, light: F32) -> F32:
    """Summed over the points and times the lean, the split's part of its feature's value."""
    return reach * slope * (light - heavy)


@Formula
def side_sway(slope: F32, lean: F32, chance: F32) -> F32:
    """The derivative of the log of a side's chance, given the lean towards that side.

    Times the effect of a split below, it gives the two features' interaction. Where the
    chance is 0 so is every effect below, and the result need only be finite.
    """
    return slope * lean / (chance + 2.0**-80)
