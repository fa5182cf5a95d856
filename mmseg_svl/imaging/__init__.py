"""Images, masks and the CRF, as NumPy arrays. Nothing here knows of mmseg or torch."""
