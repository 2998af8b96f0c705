"""The steps of synthesis. `Synthesizer` and the assets both call these, and nothing else.

Fitting is `encode`, `fit_prior`, then `corrupt` and `fit_denoiser` for each timestep, and `assemble`.
"""

from tree_assets.diffusion.assembly import assemble
from tree_assets.diffusion.encoding.training_set import TrainingSet, encode
from tree_assets.diffusion.imputation import impute
from tree_assets.diffusion.limits import check_size
from tree_assets.diffusion.matching import comparable_rows
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.prior.fit import Prior, fit_prior
from tree_assets.diffusion.process.forward import Corrupted, corrupt
from tree_assets.diffusion.sampling import draw
from tree_assets.diffusion.saving import save_synthesizer
from tree_assets.diffusion.trees.denoiser import Denoiser
from tree_assets.diffusion.trees.training import fit_denoiser
