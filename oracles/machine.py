"""Facts about the machine that builds, for the Environment section of a report."""

from oracles.hosting.job import Job
from oracles.hosting.pool import Pool

SCRIPT = """\
import platform, re, subprocess
def said(*command):
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=20).decode().strip()
    except Exception:
        return ""
gpus = said("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
gpu, _, driver = gpus.split("\\n")[0].partition(", ")
cuda = re.search(r"CUDA Version: (\\S+)", said("nvidia-smi"))
try:
    system = re.search(r'PRETTY_NAME="(.*)"', open("/etc/os-release").read()).group(1)
except Exception:
    system = platform.system() + " " + platform.release()
note(environment={
    "GPU Type": gpu or "none found by nvidia-smi",
    "Nvidia Driver Version": driver or "none found",
    "CUDA Version": cuda.group(1) + " (driver)" if cuda else "none found",
    "Operating System": system + ", " + platform.machine(),
    "Python Version": platform.python_version(),
})
"""


def describe_machine(pool: Pool) -> dict[str, str]:
    return dict(pool.run(Job(script=SCRIPT, timeout=60)).notes.get("environment", {}))
