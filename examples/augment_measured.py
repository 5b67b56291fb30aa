"""One measured cell (in scikit-image; Müller et al. 2018, CC0), deformed and imaged again for a training loop."""

import numpy as np
import skimage

import learn

picture = skimage.transform.downscale_local_mean(skimage.data.cell() / 1.0, 5)[:-1, :-1]
opl_um = 0.35 * (picture - np.median(picture)) / np.ptp(picture)  # The picture has no height scale; this is assumed.
measured = max(learn.cut_cells(opl_um, pixel_um=0.535), key=lambda cell: cell.dry_mass_pg)

augment = learn.Augmenter(defocus_um=4, noise_um=0.005)
rng = np.random.default_rng(0)
copies = [augment(measured, rng) for _ in range(12)]
masses_pg = [copy.dry_mass_pg for copy in copies]
print(f"{measured.dry_mass_pg:.0f} pg measured; its copies have {min(masses_pg):.0f} to {max(masses_pg):.0f} pg")
