import sys

from parity.commands.cli import main

sys.exit(main())
