import sys

from vitalgate_edge.cli import main

sys.exit(main())
