import sys

from physiostream.cli.main import main

sys.exit(main())
