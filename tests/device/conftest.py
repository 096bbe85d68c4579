import subprocess
from pathlib import Path

import pytest

from mcugen.resources import TEMPLATES
from tests.support.devices import usb  # noqa: F401


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The RPC server as a native program under the sanitizers, with the build id `counter`."""
    program = tmp_path_factory.mktemp("server") / "server"
    sources = [
        *(TEMPLATES / "crt/server").glob("*.c"),
        TEMPLATES / "standalone/ports/host.c",
        Path(__file__).with_name("counter_model.c"),
    ]
    flags = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    defines = ["-DMCUGEN_TRACE", '-DMCUGEN_BUILD_ID="counter"', f"-I{TEMPLATES}/crt", f"-I{TEMPLATES}/crt/server"]
    subprocess.run(["cc", *flags, *defines, *sources, "-o", program], check=True)
    return program
