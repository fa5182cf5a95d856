"""The model of "Delving into Dark Regions for Robust Shadow Detection". In the paper's order:

context.py          section 3.1: the global context network
recommendation.py   section 3.2: dark-region recommendation (DRR)
analysis.py         section 3.3: dark-aware shadow analysis (DASA)
head.py             section 3.4: the whole and its loss, over equations 1 to 4 in losses/
"""

from mmseg_svl.models.dark_region import head, recommendation
