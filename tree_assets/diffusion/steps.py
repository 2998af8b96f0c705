"""The steps of synthesis, in order. `Synthesizer` and the assets both call these, and nothing else."""

from tree_assets.diffusion.assemble import assemble
from tree_assets.diffusion.corrupt import Corrupted, corrupt
from tree_assets.diffusion.denoise import fit_denoiser
from tree_assets.diffusion.denoiser import Denoiser
from tree_assets.diffusion.draw import draw
from tree_assets.diffusion.encoded import Encoded, encode
from tree_assets.diffusion.impute import impute
from tree_assets.diffusion.limits import check_size
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.prior import Prior, fit_prior
from tree_assets.diffusion.steering import comparable_rows

__all__ = [
    "Corrupted",
    "Denoiser",
    "Encoded",
    "Model",
    "Prior",
    "assemble",
    "check_size",
    "comparable_rows",
    "corrupt",
    "draw",
    "encode",
    "fit_denoiser",
    "fit_prior",
    "impute",
]
