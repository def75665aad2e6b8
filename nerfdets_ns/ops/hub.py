"""Pretrained backbones from Hugging Face."""

from torch import Tensor

from nerfdets_ns.messages import DataError

FILE = "model.safetensors"


def hub_weights(repository: str) -> dict[str, Tensor]:
    """Downloaded once. After that no network is needed, or waited for."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from safetensors.torch import load_file

    try:
        cached = try_to_load_from_cache(repository, FILE)
        return load_file(cached if isinstance(cached, str) else hf_hub_download(repository, FILE))
    except OSError as error:
        raise DataError(
            f"The backbone {repository} could not be downloaded from Hugging Face. Connect to the network once, "
            f"or run `hf download {repository}` elsewhere and copy its cache here."
        ) from error
