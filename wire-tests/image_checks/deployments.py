"""Turns compose.yaml and the gateway's Kubernetes manifest into settings for runc.

Each function fails on a key that it does not know, so the files can hold no setting that the
checks silently leave out.
"""

import json
import os
import subprocess
from pathlib import Path

import yaml

from image_checks.runc import FIRST_MAPPED_ID, Settings

COMPOSE = "build-image/tools/bin/docker-compose"


def take(mapping, *names):
    """Returns the values of `names`, which must be all the keys that have a value."""
    assert {name for name, value in mapping.items() if value is not None} <= set(names), mapping
    return [mapping.get(name) for name in names]


def make_volume(path, uid, gid, mode):
    path.mkdir(exist_ok=True)
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def from_compose(directory, rootfs, **variables):
    """Returns the service's settings, and its published port. Volumes are kept in `directory`."""
    command = [COMPOSE, "--env-file", os.devnull, "config", "--format", "json"]
    service = json.loads(subprocess.check_output(command, env=variables))["services"]["gateway"]
    assert (service.pop("image"), service.pop("build")["target"]) == ("cellrun:gateway", "gateway")
    for name in ("pull_policy", "restart", "stop_grace_period", "networks"):
        del service[name]

    options = dict(text.replace(":", "=", 1).split("=") for text in service.pop("security_opt"))
    no_new_privileges, seccomp, system_paths, _ = take(
        options, "no-new-privileges", "seccomp", "systempaths", "apparmor"
    )
    volumes = {}
    for volume in service.pop("volumes"):
        like = (rootfs / volume["target"][1:]).stat()  # a new volume takes after the image
        path = directory / volume["source"]
        volumes[volume["target"]] = make_volume(path, like.st_uid, like.st_gid, like.st_mode)
    assert service.pop("cap_drop") == ["ALL"]
    settings = Settings(
        env=service.pop("environment"),
        volumes=volumes,
        tmpfs=service.pop("tmpfs"),
        devices=[device["source"] for device in service.pop("devices")],
        capabilities=(),
        seccomp=json.loads(Path(seccomp).read_text()),
        masks_proc=system_paths != "unconfined",
        no_new_privileges=no_new_privileges == "true",
        is_read_only=service.pop("read_only"),
        memory_bytes=int(service.pop("mem_limit")),
        pids=service.pop("pids_limit"),
    )
    ((port,),) = take(service, "ports")
    return settings, port


def from_kubernetes(directory, secret):
    """Returns the container's settings, and its part of the manifest. `secret` is the API key."""
    manifest = next(yaml.safe_load_all(Path("packaging/kubernetes/gateway.yaml").read_text()))
    pod = manifest["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert container.keys().isdisjoint(["command", "args"])
    can_escalate, is_read_only, capabilities, seccomp, proc_mount, _ = take(
        container["securityContext"],
        "allowPrivilegeEscalation",
        "readOnlyRootFilesystem",
        "capabilities",
        "seccompProfile",
        "procMount",
        "appArmorProfile",
    )
    assert (capabilities, seccomp) == ({"drop": ["ALL"]}, {"type": "Unconfined"})

    # Root owns a volume, and fsGroup lets the pod's group write to it.
    group = FIRST_MAPPED_ID + pod["securityContext"]["fsGroup"]
    volumes = {
        mount["mountPath"]: make_volume(directory / mount["name"], FIRST_MAPPED_ID, group, 0o2775)
        for mount in container["volumeMounts"]
    }
    env = {variable["name"]: variable.get("value", secret) for variable in container["env"]}
    settings = Settings(
        env=env | {"KUBERNETES_SERVICE_HOST": "172.18.0.1"},  # every pod has that variable
        uid=pod["securityContext"]["runAsUser"],
        volumes=volumes,
        capabilities=(),
        seccomp=None,
        masks_proc=proc_mount != "Unmasked",
        no_new_privileges=not can_escalate,
        is_read_only=is_read_only,
        has_user_namespace=not pod["hostUsers"],
    )
    return settings, container
