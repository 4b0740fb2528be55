"""Builds tiny Python and npm packages in memory. Each has a program that prints its own name."""

import io
import json
import tarfile
import zipfile


def make_wheel(name, version="1"):
    """Returns the file name and the bytes of a wheel whose module has `name` and `version`."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"name, version = {name!r}, {version!r}\ndef main(): print(name)",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def make_npm_package(name):
    """Returns the file name and the bytes of an npm package whose module exports `name`."""
    files = {
        "package.json": json.dumps({"name": name, "version": "1.0.0", "bin": "cli.js"}),
        "index.js": f"exports.name = {name!r}",
        "cli.js": f"#!/usr/bin/env node\nconsole.log({name!r})",
    }
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"{name}.tgz", data.getvalue()


def upload(sandbox, package, directory="/tmp"):
    """Writes a package from one of the functions above into a sandbox, and returns its path."""
    name, data = package
    return sandbox.files.write(f"{directory}/{name}", data).path
