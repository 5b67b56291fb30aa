"""Where to let an unwrapped phase jump, so that its residues cancel.

A residue is a square of four pixels around which the wrapped steps do not sum to zero. A cut runs from square to
square across the steps between pixels, and carries turns from one residue to another or to the border.
Steps are numbered as in a `(2, y, x)` array: from each pixel down, then from each pixel across.
"""

import numpy as np
import scipy

FREE = 255
"""The doubt of a step to or from a gap, which costs nothing to cut."""
LEVELS = (135, 110, 85, 60, 30, 0)
BLOCK = 6
"""Residues look for partners this many pixels further at each level."""


def guided(residues: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Turns to add to each step, along the spanning tree of the most doubtful ones.

    That is what unwrapping the surest steps first gives, but it is found from the residues outward: only those that
    the most doubtful steps leave unbalanced look further.
    """
    charges, doubt, turns = _charges(residues), np.asarray(doubt), np.zeros(np.shape(doubt), np.int16)
    for attempt, level in enumerate((*LEVELS, 0)):
        if not len(charged := np.flatnonzero(charges != 0)):
            break
        near = np.zeros([side // BLOCK + 1 for side in charges.shape], bool)
        near[tuple(index // BLOCK for index in np.unravel_index(charged, charges.shape))] = True
        near = scipy.ndimage.maximum_filter(near, 3 + 2 * attempt) | (attempt == len(LEVELS))
        near = near.repeat(BLOCK, axis=1).repeat(BLOCK, axis=0)[: doubt.shape[1], : doubt.shape[2]]
        steps = np.flatnonzero((doubt >= level) & near)
        _carry(charges, steps[np.argsort(~doubt.ravel()[steps], kind="stable")], turns)
    return turns


def goldstein(residues: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The same by straight cuts (Goldstein, Zebker and Werner 1988), which look at no step.

    Around each unbalanced residue, and each that is joined to it, a box grows until the group sums to zero or
    meets the border.
    """
    charges, turns = _charges(residues), np.zeros(np.shape(doubt), np.int16)
    free = np.flatnonzero(np.asarray(doubt) == FREE)
    _carry(charges, free, turns)
    points, last = np.argwhere(charges), np.array(charges.shape) - 1
    signs, tree = charges[tuple(points.T)], scipy.spatial.KDTree(points)
    to_border = np.minimum(points, last - points).min(axis=1)
    counted, lines = np.zeros(len(points), bool), []

    def balance(first: int) -> None:
        group, members, total, reach = [first], {first}, signs[first], 0
        counted[first] = True
        while True:
            reach += 1 + reach // 16
            for centre in group:
                for other in tree.query_ball_point(points[centre], reach, p=np.inf):
                    if other not in members:
                        lines.append((points[centre], points[other]))
                        group.append(other)
                        members.add(other)
                        total, counted[other] = total + signs[other] * (not counted[other]), True
                        if total == 0:
                            return
                if to_border[centre] <= reach:
                    exits = np.array(
                        [
                            [0, points[centre, 1]],
                            [last[0], points[centre, 1]],
                            [points[centre, 0], 0],
                            [points[centre, 0], last[1]],
                        ]
                    )
                    lines.append((points[centre], exits[abs(exits - points[centre]).sum(axis=1).argmin()]))
                    return

    for first in range(len(points)):
        if not counted[first]:
            balance(first)
    if lines:
        drawn = np.setdiff1d(_steps_along(np.array(lines), turns.shape), free)
        _carry(charges, np.concatenate([free, drawn]), turns)
    return turns


def within_moats(moat: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """Closed moats that are dark for the most part, with what they surround."""
    moat, dark, within = np.asarray(moat), np.asarray(dark), np.zeros(np.shape(moat), bool)
    patches, _ = scipy.ndimage.label(moat, np.ones((3, 3)))  # pyright: ignore[reportGeneralTypeIssues]
    for number, box in enumerate(scipy.ndimage.find_objects(patches), 1):
        if (ring := patches[box] == number).sum() > 30 and dark[box][ring].mean() > 0.4:
            filled = np.asarray(scipy.ndimage.binary_fill_holes(ring))
            within[box] |= filled & (filled.sum() > 1.5 * ring.sum())
    return within


def _charges(residues: np.ndarray) -> np.ndarray:
    """With a ring of squares that lie beyond the border. Square (y, x) is above and left of pixel (y, x)."""
    return np.pad(np.asarray(residues), 1)


def _steps_along(lines: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The steps that staircases between pairs of squares cross."""
    starts, ends = lines[:, 0], lines[:, 1]
    spans = abs(ends - starts)
    lengths = spans.sum(axis=1)
    line = np.repeat(np.arange(len(starts)), lengths)
    walked = np.arange(len(line)) - (np.cumsum(lengths) - lengths)[line]

    def square(walked: np.ndarray) -> np.ndarray:
        down = (2 * walked * spans[line, 0] + lengths[line]) // (2 * lengths[line])
        return starts[line] + np.sign(ends - starts)[line] * np.stack([down, walked - down], axis=1)

    here, there = square(walked), square(walked + 1)
    vertical, (y, x) = (here[:, 0] != there[:, 0]).astype(int), np.minimum(here, there).T
    return np.asarray(np.ravel_multi_index((vertical, y - 1 + vertical, x - vertical), shape))


def _carry(charges: np.ndarray, steps: np.ndarray, turns: np.ndarray) -> None:
    """Cut along `steps`, the earlier for preference, and clear each group of charges that they balance."""
    across, y, x = np.unravel_index(steps, turns.shape)
    real = np.where(across, x < turns.shape[2] - 1, y < turns.shape[1] - 1)
    steps, across, y, x, width = steps[real], across[real], y[real], x[real], charges.shape[1]
    gaining, losing = (y + 1) * width + x + across, (y + 1 - across) * width + x + 1
    charged = np.flatnonzero(charges != 0)
    squares, nodes = np.unique(np.concatenate([gaining, losing, charged]), return_inverse=True)
    gaining, losing, charged_nodes = np.split(nodes, [len(steps), 2 * len(steps)])

    # A root takes up any charge at the border. It also holds each other group by one residue, as a last resort.
    root, (row, column) = len(squares), np.divmod(squares, width)
    border = np.flatnonzero((row % (len(charges) - 1) == 0) | (column % (width - 1) == 0))
    tails = np.concatenate([border, gaining, charged_nodes])
    heads = np.concatenate([np.full(len(border), root), losing, np.full(len(charged), root)])
    costs = scipy.sparse.csr_array((np.arange(1.0, len(tails) + 1), (tails, heads)), (root + 1, root + 1))
    tree = scipy.sparse.csgraph.minimum_spanning_tree(costs, overwrite=True)
    parent = scipy.sparse.csgraph.breadth_first_order(tree, root, directed=False)[1]
    parent = np.where(parent < 0, root, parent)

    # What a square passes to its parent is the charge of all below it, summed by doubling the reach.
    below = np.pad(charges.ravel()[squares], (0, 1)).astype(float)
    ancestor, top = parent, np.where(parent == root, np.arange(root + 1), parent)
    while (ancestor != root).any():
        below, ancestor, top = below + np.bincount(ancestor, below, root + 1), ancestor[ancestor], top[top]
    balanced = (below[top] == 0) | np.isin(top, border)
    amounts = np.where(
        parent[gaining] == losing, -below[gaining], np.where(parent[losing] == gaining, below[losing], 0)
    )
    turns.ravel()[steps] += (amounts * balanced[gaining]).astype(turns.dtype)
    charges.ravel()[charged[balanced[charged_nodes]]] = 0
