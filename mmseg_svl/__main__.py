import sys

from mmseg_svl.cli.main import main

sys.exit(main())
