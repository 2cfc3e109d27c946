import pydicom
from pydicom.uid import DigitalXRayImageStorageForPresentation, generate_uid


def write_dicom(path, pixels, photometric='MONOCHROME2', compression=None, **header):
    dicom = pydicom.Dataset()
    dicom.PatientName, dicom.PatientID = 'Secret^Name', 'Secret-0001'
    dicom.SOPClassUID, dicom.SOPInstanceUID = DigitalXRayImageStorageForPresentation, generate_uid()
    dicom.set_pixel_data(pixels, photometric, 8 if pixels.itemsize == 1 else 13)
    if compression:
        dicom.compress(compression)
    dicom.update(header)
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)
