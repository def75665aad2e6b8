"""How OmniObject3D frames an object, and so what the sparse-view networks are trained on."""

import math

CAMERA_DISTANCE = 16.25**0.5
"""The cameras stand this far from the origin, and face it."""
FIELD_OF_VIEW = 0.6911112070083618
FOCAL_LENGTH_IN_SIDES = 0.5 / math.tan(FIELD_OF_VIEW / 2)
