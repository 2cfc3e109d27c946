"""A pydicom plugin that decodes JPEG and JPEG-LS with imagecodecs.

pydicom's own choice for 12-bit and lossless JPEG, pylibjpeg-libjpeg, is under the GPL.
"""

from functools import cache

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_NAME = 'focus_plugin'
_START_OF_SCAN, _END_OF_IMAGE = b'\xff\xda', b'\xff\xd9'

# pydicom reads this name and `is_available` from a plugin's module.
DECODER_DEPENDENCIES = dict.fromkeys(
    uid.JPEGTransferSyntaxes + uid.JPEGLSTransferSyntaxes, ('imagecodecs',)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    if _END_OF_IMAGE not in frame.partition(_START_OF_SCAN)[2]:
        raise ValueError('The JPEG is cut short.')  # the decoder would fill the rest with grey
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(frame)
    else:
        # The same space in and out leaves the conversion to pydicom, which knows the header.
        space = 'RGB' if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option('planar_configuration', 0)
    runner.set_option('bits_allocated', 8 * pixels.itemsize)
    return pixels.tobytes()


@cache
def plugin_for(syntax: uid.UID) -> str:
    """Add this plugin to the syntax's decoder and return its name; '' for other syntaxes."""
    if not is_available(syntax):
        return ''
    get_decoder(syntax).add_plugin(_NAME, (__name__, 'decode_frame'))
    return _NAME
