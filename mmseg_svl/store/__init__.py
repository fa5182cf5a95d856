"""What a model folder may hold. Nothing here knows of mmseg or torch."""
