"""The detection methods of `ns-train`."""

from nerfstudio.plugins.types import MethodSpecification

from nerfdets_ns.detection.config import NERFDET, NERFDETS, NERFDETS_TINY, Method
from nerfdets_ns.host.detection.datamanager import RoomsDataManagerConfig
from nerfdets_ns.host.detection.model import DetectionModelConfig
from nerfdets_ns.host.detection.pipeline import DetectionPipelineConfig
from nerfdets_ns.method_configs.specification import specification


def _detection(name: str, description: str, method: Method, steps_per_score: int) -> MethodSpecification:
    pipeline = DetectionPipelineConfig(
        datamanager=RoomsDataManagerConfig(sampling=method.sampling),
        model=DetectionModelConfig(detector=method.detector),
    )
    return specification(name, description, pipeline, method.recipe, method.steps, steps_per_score)


nerfdets = _detection("nerfdets", "NeRF-DetS: labelled 3D boxes from photos of rooms.", NERFDETS, 2000)
nerfdet = _detection("nerfdet", "NeRF-Det as released, the baseline of NeRF-DetS.", NERFDET, 2000)
nerfdets_tiny = _detection("nerfdets-tiny", "NeRF-DetS, small enough to learn on a CPU.", NERFDETS_TINY, 500)
