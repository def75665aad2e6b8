"""The sparse-view methods of `ns-train`."""

from nerfstudio.plugins.types import MethodSpecification

from nerfdets_ns.host.sparse.datamanager import ObjectsDataManagerConfig
from nerfdets_ns.host.sparse.model import LightFieldModelConfig, SparseModelConfig
from nerfdets_ns.host.sparse.pipeline import SparsePipelineConfig
from nerfdets_ns.method_configs.specification import specification
from nerfdets_ns.sparse.config import TINY, WINNER, SparseMethod
from nerfdets_ns.sparse.fast.config import FAST, LightFieldConfig


def _sparse(name: str, description: str, method: SparseMethod, steps_per_score: int) -> MethodSpecification:
    network = method.network
    pipeline = SparsePipelineConfig(
        datamanager=ObjectsDataManagerConfig(sampling=method.sampling),
        model=LightFieldModelConfig(network=network)
        if isinstance(network, LightFieldConfig)
        else SparseModelConfig(network=network),
        pretune_epochs=method.pretune_epochs,
    )
    return specification(name, description, pipeline, method.recipe, method.steps, steps_per_score)


sparse_pixelnerf = _sparse(
    "sparse-pixelnerf", "The OmniObject3D challenge's winner: new views and a mesh from 1 to 3 photos.", WINNER, 20_000
)
sparse_pixelnerf_fast = _sparse(
    "sparse-pixelnerf-fast", "Our fast network for 1 or more photos, from the shipped weights.", FAST, 1000
)
sparse_pixelnerf_tiny = _sparse(
    "sparse-pixelnerf-tiny", "The challenge's winner, small enough to learn on a CPU.", TINY, 2000
)
