import sys

from vitalgate_edge.cli.main import main

sys.exit(main())
