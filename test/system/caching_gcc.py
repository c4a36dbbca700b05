"""A compiler that reuses objects, since each way of installing compiles the same C code.

The first argument is the cache's folder. Every source is still preprocessed, so a header that a
package lacks is noticed.
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

cache, command = Path(sys.argv[1]), ["gcc", *sys.argv[2:]]
if "-c" not in command:
    sys.exit(subprocess.call(command))
target = command.pop(command.index("-o") + 1)
command.remove("-o")
flags = [word for word in command if word.startswith("-") and not word.startswith("-I")]
text = subprocess.check_output([*command, "-E", "-P"])
kept = cache / hashlib.sha256(repr(flags).encode() + text).hexdigest()
if not kept.exists():
    subprocess.run([*command, "-o", kept], check=True)
shutil.copyfile(kept, target)
