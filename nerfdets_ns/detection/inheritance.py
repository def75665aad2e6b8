"""Starting a detector from another's weights."""

import torch

from nerfdets_ns.detection.storage import AnyDetector
from nerfdets_ns.formats.aliases import as_classes_of
from nerfdets_ns.messages import DataError


@torch.no_grad()
def inherit(heir: AnyDetector, source: AnyDetector, name: str) -> list[str]:
    """Copies every weight, and for each class that both know its rows. It returns the classes that are new."""
    own, given = heir.state_dict(), source.state_dict()
    known_as = as_classes_of(heir.classes, source.classes)
    rows = {row: source.classes.index(label) for row, label in enumerate(known_as) if label in source.classes}
    if type(heir) is not type(source) or own.keys() != given.keys():
        raise DataError(f"{name} holds weights of another method. Train that method, or start from other weights.")
    for key, weight in own.items():
        if ".classifier." in key and weight.shape[1:] == given[key].shape[1:]:
            weight[list(rows)] = given[key][list(rows.values())].to(weight)
        elif weight.shape == given[key].shape:
            weight.copy_(given[key])
        elif heir.oriented == source.oriented or not (".regression." in key or ".from_predictions." in key):
            raise DataError(f"{name} holds a network of other sizes, as {key} shows. Train with its own settings.")
    return [label for row, label in enumerate(heir.classes) if row not in rows]
