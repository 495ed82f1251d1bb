import sys

from undercroft.cli import main

sys.exit(main())
