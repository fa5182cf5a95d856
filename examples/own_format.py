# The command with one more format for --save: a box around each shadow, as CSV.
import sys

import cv2
import numpy as np

from mmseg_svl import OUTPUT_FORMATS, OutputFormat, main


def boxes(mask: np.ndarray, place: object) -> bytes:
    rows = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
    return "\n".join(["left,top,width,height,pixels", *(",".join(map(str, row)) for row in rows)]).encode()


OUTPUT_FORMATS["boxes"] = OutputFormat("a box around each shadow", "_boxes", ".csv", describe=boxes)
sys.exit(main())
