"""The differentiable distances between clouds: torch formulas over the indices that `ops` finds."""
