"""Gaussian structures, which are the factors of latent terms. Importing a module registers its structures."""

from cenpois_spatial.engine.model.structures import independent, ordered, spatial
from cenpois_spatial.engine.model.structures.base import STRUCTURES, Domain, Structure

__all__ = ["STRUCTURES", "Domain", "Structure", "independent", "ordered", "spatial"]
