"""From frames back to optical path length, and from there to cells; and calibration."""

from recon.background import remove_background
from recon.calibration.calibration import Calibration, calibrate
from recon.cells.measurement import measure_cells
from recon.cells.survey import find_cells
from recon.cells.tracking import Tracker
from recon.interferometry.fringes import fringe_field
from recon.interferometry.refocusing import refocus
from recon.interferometry.steps import fit_steps
from recon.interferometry.unwrapping import unwrap
from recon.pipeline import in_focus_intensity, reconstruct
from recon.result import Reconstruction
from recon.threshold import segment, triangle_threshold
from recon.through_focus.tie import two_plane_tie
from recon.through_focus.transfer import invert_transfer, transfer_function

__all__ = [
    "Calibration",
    "Reconstruction",
    "Tracker",
    "calibrate",
    "find_cells",
    "fit_steps",
    "fringe_field",
    "in_focus_intensity",
    "invert_transfer",
    "measure_cells",
    "reconstruct",
    "refocus",
    "remove_background",
    "segment",
    "transfer_function",
    "triangle_threshold",
    "two_plane_tie",
    "unwrap",
]
