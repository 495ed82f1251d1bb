"""The published encoder computed the plain way: render, convolve, and multiply one-hot messages.

It has the weights of `ChaoticDwarf`, so it is both the reference for its test and a baseline for its speed.
"""

import torch
from torch.nn.functional import elu, one_hot

from undercroft.nethack import render_screen_image
from undercroft.nethack.encoders.chaotic_dwarf import ChaoticDwarf


class RenderingDwarf(ChaoticDwarf):
    def prepare(self, observations):
        return {"chars": observations["tty_chars"], "images": render_screen_image(**observations)}

    def forward(self, features):
        chars, dtype = features["chars"], self.message_bias.dtype
        message = (
            one_hot(chars[:, 0].long(), 256).flatten(1).to(dtype) @ self.message_rows + self.message_bias
        )
        codes = chars[:, -2:].flatten(1).to(dtype)
        digits = torch.where((codes >= ord("-")) & (codes <= ord("9")), (codes - 47) / 10, 0)
        signal = features["images"].to(dtype) / 255
        for convolution in self.convolutions:
            signal = elu(convolution(signal))
        status = self.status(torch.stack(((codes - 32) / 96, digits), 1))
        return torch.cat((self.message(message), status, self.screen(signal.flatten(1))), -1)
