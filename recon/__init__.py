"""From frames back to optical path length."""

from recon.background import remove_background
from recon.interferometry.fringes import fringe_field
from recon.result import Reconstruction
from recon.pipeline import in_focus_intensity, reconstruct
from recon.threshold import segment, triangle_threshold
from recon.through_focus.tie import two_plane_tie
from recon.interferometry.unwrapping import unwrap

__all__ = [
    "Reconstruction",
    "fringe_field",
    "in_focus_intensity",
    "reconstruct",
    "remove_background",
    "segment",
    "triangle_threshold",
    "two_plane_tie",
    "unwrap",
]
