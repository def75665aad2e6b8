"""The detection methods of `ns-train`."""

from nerfstudio.plugins.types import MethodSpecification
from nerfstudio.utils.writer import EventName

from nerfdets_ns.detection.config import NERFDET, NERFDETS, NERFDETS_FAST, NERFDETS_TINY, Method
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.host.detection.datamanager import RoomsDataManagerConfig
from nerfdets_ns.host.detection.model import DetectionModelConfig, FastModelConfig
from nerfdets_ns.host.detection.pipeline import DetectionPipelineConfig
from nerfdets_ns.method_configs.specification import specification


def _detection(name: str, description: str, method: Method, steps_per_score: int) -> MethodSpecification:
    detector = method.detector
    model = (
        FastModelConfig(detector=detector)
        if isinstance(detector, FastConfig)
        else DetectionModelConfig(detector=detector)
    )
    pipeline = DetectionPipelineConfig(datamanager=RoomsDataManagerConfig(sampling=method.sampling), model=model)
    return specification(name, description, pipeline, method.recipe, method.steps, steps_per_score)


nerfdets = _detection("nerfdets", "NeRF-DetS: labelled 3D boxes from photos of rooms.", NERFDETS, 2000)
nerfdet = _detection("nerfdet", "NeRF-Det as released, the baseline of NeRF-DetS.", NERFDET, 2000)
nerfdets_fast = _detection("nerfdets-fast", "Our fast detector, from the shipped weights.", NERFDETS_FAST, 2000)
nerfdets_fast.config.steps_per_eval_batch = 500  # Its features are not cached.
nerfdets_fast.config.logging.local_writer.stats_to_track = EventName.ITER_TRAIN_TIME, EventName.ETA  # It has no rays.
nerfdets_tiny = _detection("nerfdets-tiny", "NeRF-DetS, small enough to learn on a CPU.", NERFDETS_TINY, 500)
