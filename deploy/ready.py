"""The images' health check: exits with 0 if this container's server is ready to give lists."""

import os
import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ["INTENTLY_PORT"]), timeout=8)
try:
    connection.request("GET", "/readyz")
    sys.exit(connection.getresponse().status != 200)
except OSError as error:
    sys.exit(f"The server does not answer: {error}")
