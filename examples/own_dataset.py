# A data set with a layout of its own: each scene is a folder that holds photo.jpg and shadow.png.
from mmseg.registry import DATASETS

from mmseg_svl import Pair, ShadowDataset


@DATASETS.register_module()
class SceneDataset(ShadowDataset):
    def __init__(self, scenes: str, **options: object) -> None:
        super().__init__(images=scenes, masks=scenes, **options)

    def pairs(self) -> list[Pair]:
        photos = sorted((self.root / self.images).glob("*/photo.jpg"))
        return [Pair(photo.parent.name, photo, photo.with_name("shadow.png")) for photo in photos]
