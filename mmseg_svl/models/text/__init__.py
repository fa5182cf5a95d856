from mmseg_svl.models.text.reference import LearnedReference, TextReference

__all__ = ["LearnedReference", "TextReference"]
