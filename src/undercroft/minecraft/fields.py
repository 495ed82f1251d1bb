"""What a store holds for each tick."""

from undercroft.game import Field
from undercroft.minecraft.actions import HEADS
from undercroft.minecraft.rules import BUTTONS, ITEMS, POV_SHAPE

OBSERVATIONS = ("pov", "inventory", "held")
FIELDS = (
    Field("pov", "uint8", POV_SHAPE, codec="video"),
    Field("inventory", "int16", (len(ITEMS),), section="state"),
    Field("held", "int16", (3,), section="state"),  # type, damage, maxDamage
    Field("actions", "int8", (len(HEADS),)),
    # The player's own input, of which `actions` is a reduction.
    Field("buttons", "uint8", (len(BUTTONS),), section="input"),
    Field("camera", "float32", (2,), section="input"),
    Field("rewards", "float32"),
    Field("dones", "bool"),
)
