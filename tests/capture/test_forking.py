import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, threading
import numpy as np
from dy2st import to_static
from dy2st.capture import attempts

double = to_static(lambda x: x * 2, full_graph=True)
double(np.ones(2))
inside, done = threading.Event(), threading.Event()

def hold():
    with double._lock(), attempts._depth_lock():
        inside.set()
        done.wait()

threading.Thread(target=hold).start()
inside.wait()
child = os.fork()
if not child:
    signal.alarm(60)
    os._exit(int(double(np.ones(3, int)).tolist() != [2, 2, 2]))
done.set()
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_captures_what_a_thread_of_its_parent_was_capturing(tmp_path):
    script = tmp_path / "forking.py"
    script.write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, script], env=environment, timeout=120).returncode == 0
