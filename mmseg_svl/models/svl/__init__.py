"""SVL, from "Revisiting Shadow Detection from a Vision-Language Perspective". In the paper's order:

backbones/frozen_vit.py   equation 1: the tokens of several layers
reference.py              the text vector t, from prompts.py and text_encoders.py
projection.py             equations 2 and 3: the common space
consistency.py            equations 4 to 6: global semantic injection and the local semantic constraint
fusion.py                 equation 7: multi-level fusion
decoder.py                the skip and the refinement
head.py                   equation 10, over equations 8 and 9 in losses/
"""

from mmseg_svl.models.svl import baseline, head, projection, reference
