from .background import remove_background
from .calibration.calibration import Calibration, calibrate
from .cells.measurement import measure_cells
from .cells.survey import find_cells
from .cells.tracking import Tracker
from .interferometry.fringes import fringe_field
from .interferometry.refocusing import refocus
from .interferometry.steps import fit_steps
from .interferometry.unwrapping import unwrap
from .pipeline import in_focus_intensity, reconstruct
from .result import Reconstruction
from .threshold import segment, triangle_threshold
from .through_focus.tie import two_plane_tie
from .through_focus.transfer import invert_transfer, transfer_function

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
