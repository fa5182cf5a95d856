import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
_, height, width, _ = session.get_inputs()[0].shape
photo = ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB")
image = np.asarray(photo.resize((width, height), Image.BICUBIC))  # BILINEAR for a dark-region model
probability = session.run(["probability"], {"image": image[None]})[0][0]
levels = Image.fromarray((255 * probability).astype(np.uint8)).resize(photo.size, Image.BILINEAR)
levels.point(lambda level: 255 * (level > 127)).save(sys.argv[3])
