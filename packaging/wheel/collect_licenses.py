"""Gathers the licences of all that scripts/wheel bundles, and writes an index of them."""

import argparse
import json
import shutil
from pathlib import Path

INDEX = """\
cellrun's wheel holds the following software of others. Each one's licence is in the folder of its
name, beside this file.

{rows}

The JavaScript packages in cellrun/bin/javascript/node_modules, and cloudpickle in
cellrun/bin/python/cellrun_kernel/_cloudpickle, have their licences in their own folders.

Sources, and changing the GPL and LGPL parts:

- What comes from Debian was compiled from Debian's source package of that version. Those of ZeroMQ,
  libslirp and slirp4netns are in cellrun-VERSION-bundled-sources.tar, which is published with the
  wheel. scripts/wheel in cellrun's repository is the script that compiles and links them.
- What comes from conda-forge is its binary, with only names and search paths changed. Each GPL or
  LGPL package has its recipe/ here, with the address and checksum of its source and all patches.
- bwrap and slirp4netns are separate programs in cellrun/bin/tools. The LGPL libraries from
  conda-forge are shared libraries in cellrun/bin/lib. You may replace any of them with your own.
- ZeroMQ and GCC's libraries are linked statically, which their licences' exceptions permit.
"""


def collect_conda_package(prefix: Path, name: str, directory: Path) -> str:
    """Copies an installed conda package's licences, and returns its row of the index."""
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    (record,) = [record for record in records if record["name"] == name]
    info = Path(record["extracted_package_dir"], "info")
    if record["license"] == "blessing":  # the name that SPDX has for SQLite's terms
        (directory / name).mkdir()
        (directory / name / "README").write_text("SQLite is in the public domain.\n")
    else:
        shutil.copytree(info / "licenses", directory / name)
    if "GPL" in record["license"]:
        shutil.copytree(info / "recipe", directory / name / "recipe")
    return f"{name} {record['version']}, from conda-forge: {record['license']}"


def collect_debian_source(description: Path, directory: Path) -> str:
    """Copies the licences of the source that a .dsc file describes, and returns its row."""
    name, version = description.stem.split("_")
    (source,) = description.parent.glob(f"{name}-*/")
    (directory / name).mkdir()
    for path in [source / "debian/copyright", *source.glob("COPY*")]:
        shutil.copy(path, directory / name)
    return f"{name} {version}, from Debian"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("packages", nargs="+", help="the bundled conda packages")
    for option in ("--prefix", "--toolchain", "--sources"):
        parser.add_argument(option, type=Path, required=True)
    options = parser.parse_intermixed_args()
    directory, sources = options.directory, options.sources

    rows = [collect_conda_package(options.prefix, name, directory) for name in options.packages]
    rows += [collect_debian_source(path, directory) for path in sources.glob("*.dsc")]

    # The file that conda-forge records as its licence only points to this one.
    shutil.copy(options.prefix / "share/doc/pcre2/LICENCE.md", directory / "pcre2")

    (llhttp,) = sources.glob("node-llhttp_*.deb")
    (directory / "llhttp").mkdir()
    shutil.copy(sources / "llhttp/usr/share/doc/node-llhttp/copyright", directory / "llhttp")
    rows.append(f"llhttp {llhttp.name.split('_')[1]}, from Debian's node-llhttp")

    shutil.copytree(options.toolchain / "share/licenses/gcc", directory / "gcc")
    shutil.copy("/usr/share/common-licenses/GPL-3", directory / "gcc")
    rows.append("gcc (libgcc and libstdc++), from conda-forge: GPL-3.0-only WITH GCC-exception-3.1")

    lines = "\n".join(f"    {row}" for row in sorted(rows))
    (directory / "README").write_text(INDEX.format(rows=lines))


if __name__ == "__main__":
    main()
