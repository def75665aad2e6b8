"""The sparse-view methods of `ns-train`."""

from nerfstudio.plugins.types import MethodSpecification

from nerfdets_ns.host.sparse.datamanager import ObjectsDataManagerConfig
from nerfdets_ns.host.sparse.model import SparseModelConfig
from nerfdets_ns.host.sparse.pipeline import SparsePipelineConfig
from nerfdets_ns.method_configs.specification import specification
from nerfdets_ns.sparse.config import TINY, WINNER, SparseMethod


def _sparse(name: str, description: str, method: SparseMethod, steps_per_score: int) -> MethodSpecification:
    pipeline = SparsePipelineConfig(
        datamanager=ObjectsDataManagerConfig(sampling=method.sampling),
        model=SparseModelConfig(network=method.network),
        pretune_epochs=method.pretune_epochs,
    )
    return specification(name, description, pipeline, method.recipe, method.steps, steps_per_score)


sparse_pixelnerf = _sparse(
    "sparse-pixelnerf", "The OmniObject3D challenge's winner: new views and a mesh from 1 to 3 photos.", WINNER, 20_000
)
sparse_pixelnerf_tiny = _sparse("sparse-pixelnerf-tiny", "The same, small enough to learn on a CPU.", TINY, 2000)
