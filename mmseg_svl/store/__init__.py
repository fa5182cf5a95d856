"""The model folder: its schema and its card, and finding one. Nothing here knows of mmseg or torch."""
