"""Apache Kafka for tests: the node of deploy/kafka/local.py, on free ports."""

import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka" / "local.py"

# deploy/ is not a package.
_script = runpy.run_path(str(SCRIPT))
ApacheKafka = _script["LocalKafka"]
USERNAME = _script["USERNAME"]
make_certificate = _script["make_certificate"]
