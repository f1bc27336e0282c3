"""Packs installed distributions and all that they need as wheels, so that pip can install the real ones with no index."""

import re
import sys
import zipfile
from importlib import metadata
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir()
wanted, seen = sys.argv[2:], set()
while wanted:
    try:
        distribution = metadata.distribution(wanted.pop())
    except metadata.PackageNotFoundError:
        continue  # needed only on another version of Python
    name = re.sub(r"[-_.]+", "_", distribution.metadata["Name"]).lower()
    if name in seen:
        continue
    seen.add(name)
    wanted += [re.match(r"[\w.-]+", need)[0] for need in distribution.requires or [] if "extra" not in need]
    with zipfile.ZipFile(folder / f"{name}-{distribution.version}-py3-none-any.whl", "w") as wheel:
        for file in distribution.files:
            if ".." not in file.parts and file.suffix != ".pyc" and file.locate().is_file():
                wheel.write(file.locate(), str(file))
