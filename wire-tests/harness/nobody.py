"""Starts a gateway that is not root, with or without subordinate ids."""

from contextlib import contextmanager

from harness.gateway import checked_gateway
from harness.images import stored_names
from harness.unprivileged import copy_build_for_other_user


@contextmanager
def gateway_of_nobody(build, subordinate_ids, import_images, templates):
    """Yields a gateway that runs as nobody, and sees `subordinate_ids` as /etc/subuid and subgid."""
    copy, options = copy_build_for_other_user(build)
    root = options["environment"].root
    (root / "ids").write_text(subordinate_ids)
    script = 'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, root / "ids"]
    prefix += ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    import_images(copy, root / "state", prefix=prefix, cwd="/")
    arguments = [f"--state-dir={root}/state", "--pool=0"]
    with checked_gateway(
        copy, *arguments, templates=templates, prefix=prefix, **options
    ) as gateway:
        yield gateway
        gateway.stop()
        assert stored_names(root / "state", "tmp") == []
