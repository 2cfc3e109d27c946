import numpy as np
import pydicom
from pydicom.uid import (
    DigitalXRayImageStorageForPresentation,
    ExplicitVRLittleEndian,
    generate_uid,
)


def write_dicom(path, pixels, photometric='MONOCHROME2', compression=None, **header):
    dicom = _patient()
    dicom.set_pixel_data(pixels, photometric, 8 if pixels.itemsize == 1 else 13)
    if compression:
        dicom.compress(compression)
    dicom.update(header)
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)


def _patient():
    dicom = pydicom.Dataset()
    dicom.PatientName, dicom.PatientID = 'Secret^Name', 'Secret-0001'
    dicom.SOPClassUID, dicom.SOPInstanceUID = DigitalXRayImageStorageForPresentation, generate_uid()
    return dicom


def write_words(path, words, bits=None, syntax=ExplicitVRLittleEndian, frame=None, **header):
    """Write grey pixel words as they are, or one compressed `frame` of their shape and type.

    A header value may be a pair (VR, value), to choose the VR or to write what pydicom would not.
    """
    dicom = _patient()
    dicom.file_meta = pydicom.dataset.FileMetaDataset()
    dicom.file_meta.TransferSyntaxUID = syntax
    dicom.Rows, dicom.Columns = words.shape
    dicom.SamplesPerPixel, dicom.PhotometricInterpretation = 1, 'MONOCHROME2'
    dicom.BitsAllocated = 8 * words.itemsize
    data = words.astype(words.dtype.newbyteorder('<' if syntax.is_little_endian else '>')).tobytes()
    if words.dtype.kind == 'f':
        setattr(dicom, 'FloatPixelData' if words.itemsize == 4 else 'DoubleFloatPixelData', data)
    else:
        dicom.BitsStored = bits or dicom.BitsAllocated
        dicom.HighBit = dicom.BitsStored - 1
        dicom.PixelRepresentation = int(words.dtype.kind == 'i')
        data = pydicom.encaps.encapsulate([frame]) if frame else data
        dicom.add_new('PixelData', 'OB' if frame or words.itemsize == 1 else 'OW', data)
    for keyword, value in header.items():
        if isinstance(value, tuple):
            dicom.add_new(keyword, *value)
        else:
            setattr(dicom, keyword, value)
    dicom.save_as(path, enforce_file_format=True)
    return path


def look_up_table(entries, first, bits, form='OW', syntax=ExplicitVRLittleEndian, vr=None):
    """One item of a modality or VOI sequence. `form` is 'OW', 'US' or 'packed'."""
    item = pydicom.Dataset()
    vr = vr or ('SS' if first < 0 else 'US')
    descriptor = [len(entries) % 2**16, first if vr == 'SS' else first % 2**16, bits]
    item.add_new('LUTDescriptor', vr, descriptor)
    if form == 'packed':
        entries = np.append(entries, [0] * (len(entries) % 2)).astype(np.uint8).view('<u2')
    if form == 'US':
        item.add_new('LUTData', 'US', entries.tolist())
    else:
        word = '<u2' if syntax.is_little_endian else '>u2'
        item.add_new('LUTData', 'OW', entries.astype(word).tobytes())
    return item
