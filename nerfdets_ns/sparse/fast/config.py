"""The settings of sparse-pixelnerf-fast."""

from dataclasses import dataclass

from nerfdets_ns.data.object_batches import ObjectSampling
from nerfdets_ns.fit import Recipe
from nerfdets_ns.messages import require_settings
from nerfdets_ns.sparse.config import SparseMethod


@dataclass(frozen=True)
class LightFieldConfig:
    """The architecture and the losses."""

    image_side: int = 800
    """Larger input images are shrunk to this long side. Colours are taken from them at that size."""
    encoder_side: int = 128
    """The side of the images that the encoder sees."""
    image_widths: tuple[int, ...] = (32, 48, 64, 96)
    """The 2D U-Net's levels, from half the side down. The last is attention over all the views."""
    volume_side: int = 24
    """Cells along a side of the volume of features."""
    volume_widths: tuple[int, ...] = (32, 64, 128)
    """The 3D U-Net's levels. The last is attention over the whole volume."""
    attention_blocks: tuple[int, int] = (1, 2)
    """In the 2D U-Net, and in the 3D one."""
    paint: bool = False
    """Spread the photos' colours to the sides that they do not show."""
    annealing: float = 0.3
    """The share of training over which the encoding's octaves fade in. 0 opens them all from the start."""
    depth_weight: float = 0.2
    """The weight of the depth loss. 0 turns it off."""
    coarse_samples: int = 48
    """Looked up in a grid, with no network."""
    fine_samples: int = 12
    """Shaded, where a ray's light stops."""
    skip_empty: bool = True
    """Shade no ray that the grid shows to be empty."""
    mesh_resolution: int = 192
    """Points along a side of the grid that the surface is taken from."""

    def __post_init__(self) -> None:
        widths, samples = (*self.image_widths, *self.volume_widths), (self.coarse_samples, self.fine_samples)
        levels = len(self.image_widths), len(self.volume_widths)
        require_settings({"each U-Net has 2 to 6 levels": 2 <= min(levels) <= max(levels) <= 6})
        require_settings({
            "the images' sides must be from 16 to 4096": 16 <= self.encoder_side <= self.image_side <= 4096,
            "the encoder's side must halve at every level": self.encoder_side % 2 ** levels[0] == 0,
            "the volume's side must be from 4 to 128": 4 <= self.volume_side <= 128,
            "the volume's side must halve at every level": self.volume_side % 2 ** (levels[1] - 1) == 0,
            "widths must be multiples of 8": all(width > 0 and width % 8 == 0 for width in widths),
            "the last widths must be multiples of 32": self.image_widths[-1] % 32 == self.volume_widths[-1] % 32 == 0,
            "there are 0 to 32 attention blocks": all(0 <= count <= 32 for count in self.attention_blocks),
            "each kind of sample numbers 2 to 1024": 2 <= min(samples) <= max(samples) <= 1024,
            "the mesh's resolution must be from 8 to 1024": 8 <= self.mesh_resolution <= 1024,
        })  # fmt: skip


FAST = SparseMethod(
    LightFieldConfig(attention_blocks=(1, 4), paint=True),
    ObjectSampling(objects_per_step=4, rays=1792, foreground_steps=0),
    Recipe(learning_rate=5e-4, weight_decay=0.05, max_gradient_norm=1.0, decay="linear", warmup=0.01, optimizer="muon"),
    steps=2000,
    pretune_epochs=0,
)
