"""Bump height, defocus and noise at once: how far is each reconstruction from the truth?"""

import phantoms
import qpmlab

cell = phantoms.Cell(diameter_um=10, index=1.36)
axes = {
    "bump_height": [0, 0.07, 0.14],
    "focus_um": [-4, -2, 0, 2, 4],
    "photons": [30, 300, 3000],
    "method": "n-step",  # a lone value is a fixed setting
}
found = qpmlab.sweep(cell, axes, "ozaki2019", repeats=3, fidelity="fast")
print(found.rmse_nm.mean(["bump_height", "cell"]).to_pandas().round(1))
