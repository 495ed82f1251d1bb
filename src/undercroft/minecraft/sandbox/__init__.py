"""A small voxel world with the spaces and rules of MineRLObtainDiamond-v0. It is not Minecraft."""
