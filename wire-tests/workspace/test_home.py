"""Tests that no file call removes the home directory."""

import pytest
from e2b import InvalidArgumentException

from harness.workspace import checked_workspace


@pytest.fixture(scope="module")
def home(build, tmp_path_factory):
    """A workspace whose home is two levels deep in a directory of its own, with links to it."""
    top = tmp_path_factory.mktemp("top")
    path = top / "above/home"
    path.mkdir(parents=True)
    (path / "kept").touch()
    (top / "link").symlink_to("above")
    with checked_workspace(build, "--cwd", path) as server:
        yield server.sdk.files, path


@pytest.mark.parametrize(
    "spelling",
    [
        *("", "~", "~/", "~/.", ".", "./", "a/..", "..", "../..", "../home", "{home}", "/{home}//"),
        *("../../link/home", "/proc/self/root{home}"),
    ],
)
def test_the_home_cannot_be_removed_or_moved(home, tmp_path, spelling):
    files, path = home
    given = spelling.format(home=path)
    for attempt in (
        lambda: files.remove(given),
        lambda: files.rename(given, str(tmp_path / "away")),
        lambda: files.rename(str(tmp_path), given),
    ):
        with pytest.raises(InvalidArgumentException, match="home directory"):
            attempt()
    assert (path / "kept").exists()


def test_a_link_to_the_home_can_be_removed(home):
    files, path = home
    (path / "self").symlink_to(path)
    files.remove("self/")
    assert ((path / "self").is_symlink(), (path / "kept").exists()) == (False, True)


def test_the_home_cannot_be_removed_through_the_servers_directory(workspace, files):
    with pytest.raises(InvalidArgumentException, match="home directory"):
        files.remove(f"/proc/self/cwd/{workspace.cwd.name}")
