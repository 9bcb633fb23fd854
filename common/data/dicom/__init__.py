"""DICOM: every file becomes rows of one table of frames, and one set of checks makes a scan of them.

MONAI Label's environment has pydicom 2 and no highdicom, so only `export` may need more.
"""
