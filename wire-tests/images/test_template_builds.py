"""Template.build through the SDKs: its steps, its cache, its errors, and the calls around it."""

import http.client
import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from e2b import BuildException, SandboxException, Template, TemplateException

from harness.gateway import checked_gateway, command_stdout
from harness.images import (
    entry,
    make_tar,
    push,
    running_registry,
    small_root,
    symlink,
    write_oci_layout,
)
from harness.server import RECENT_NODE
from harness.waiting import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def gateway(build, state_with_images):
    arguments = [f"--state-dir={state_with_images}", "--pool=0", "--max-builds=2"]
    with checked_gateway(build, *arguments, "--max-image-mb=50") as running:
        yield running


@pytest.fixture
def name():
    return f"t-{uuid.uuid4().hex[:8]}"


def small(context=None):
    return Template(file_context_path=context).from_image("small")


def output_in(gateway, template_name, command):
    with gateway.create(template_name) as sandbox:
        return command_stdout(sandbox, command)


def start_raw(gateway, name, **body):
    """Starts a build over raw HTTP. Returns the reply, and the path of the build's status."""
    record = json.loads(gateway.call("POST", "/v3/templates", {"name": name}).text)
    path = f"/templates/{record['templateID']}/builds/{record['buildID']}"
    return gateway.call("POST", f"/v2{path}", body), f"{path}/status"


def final_status(gateway, path):
    def ended():
        status = gateway.call("GET", path).json
        return status["status"] != "building" and status

    return wait_until(ended, "the build has ended")


def test_users_directories_and_variables_carry_from_step_to_step(gateway, name):
    template = (
        small()
        .run_cmd("echo $(id -un) $PWD >/tmp/first")
        .set_envs({"A": "$HOME/$(id)", "PATH": "/mine:${PATH}"})
        .set_user("builder")
        .set_workdir("/srv")
        .set_workdir("app dir")
        .run_cmd('echo "$(id -un) $PWD $A ${PATH%%:*}" >second\r\necho more >>second')
        .run_cmd("echo $(id -un) >/third; rm /bin/touch", user="root")
    )
    gateway.build(template, name)
    script = 'cat /tmp/first second /third; echo "$(id -un) $PWD [$A]"; test ! -e /bin/touch'
    assert output_in(gateway, name.upper(), script).splitlines() == [
        "user /home/user",
        "builder /srv/app dir /home/user/$(id) /mine",
        "more",
        "root",
        "builder /srv/app dir []",
    ]


def test_copy_places_files_as_e2b_does(gateway, name, tmp_path):
    for path in ("src/a.txt", "src/deep/b.txt", "src/c.md", "größe [1].txt"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(path)
    (tmp_path / "src/link").symlink_to("/nowhere")
    template = (
        small(tmp_path)
        .copy("src", "/merged")
        .copy("src/*.txt", "/globbed/")
        .copy("src/a.txt", "renamed")
        .copy("src/a.txt", "/bin", user="root", mode=0o700)
        .copy("src/c.md", "new/inside/", user="root:user")
        .copy("gr*", "/merged")
    )
    gateway.build(template, name)
    script = "shopt -s globstar; stat -c '%n %U:%G' /merged/** /globbed/* renamed new/inside/*"
    assert output_in(gateway, name, f"{script}; stat -c %a /bin/a.txt").splitlines() == [
        *(f"/merged/{path} user:user" for path in ("", "a.txt", "c.md", "deep", "deep/b.txt")),
        "/merged/größe [1].txt user:user",
        "/merged/link user:user",
        "/globbed/a.txt user:user",
        "renamed user:user",
        "new/inside/c.md root:user",
        "700",
    ]


def test_paths_of_workdir_and_copy_expand_variables_and_the_home(gateway, name, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    template = small(tmp_path).set_envs({"APP": "/tmp/app"}).set_workdir("$APP/$unknown")
    gateway.build(template.copy("a.txt", "~/b.txt").copy("a.txt", "${APP}/c.txt"), name)
    assert output_in(gateway, name, "cat ~/b.txt ../c.txt; pwd") == "aa/tmp/app/$unknown"


def test_a_build_that_finishes_last_does_not_take_the_tag_of_a_later_one(gateway, name):
    def start(command):
        steps = [{"type": "RUN", "args": [command]}]
        return start_raw(gateway, name, fromImage="small", steps=steps)[1]

    earlier, later = start(f"sleep 1; echo earlier >/tmp/{name}"), start(f"echo later >/tmp/{name}")
    assert [final_status(gateway, path)["status"] for path in (earlier, later)] == ["ready"] * 2
    assert output_in(gateway, name, f"cat /tmp/{name}") == "later"


@pytest.mark.release_only
def test_a_python_that_is_only_a_broken_script_gives_way_to_the_hosts(gateway, name):
    script = "printf '#!/bin/bash\\nexit 127' >/bin/python3; chmod +x /bin/python3"
    gateway.build(small().run_cmd(script, user="root"), name)
    with gateway.create(name) as sandbox:
        assert sandbox.run_code("6 * 7").text == "42"


def test_a_dockerfile_builds(gateway, name, tmp_path):
    (tmp_path / "note").write_text("copied")
    dockerfile = "FROM small\r\nARG WORD=said\r\nWORKDIR /app\r\nCOPY note .\r\nRUN echo \\\r\n $WORD >>note\r\n"
    gateway.build(Template(file_context_path=tmp_path).from_dockerfile(dockerfile), name)
    assert output_in(gateway, name, "cat note; id -un") == "copiedsaid\nuser"


def test_only_steps_from_the_first_change_on_run_again(gateway, name, tmp_path):
    def cached_steps(text, **options):
        (tmp_path / "input").write_text(text)
        template = small(tmp_path).run_cmd(f": {name}").copy("input", "input").run_cmd("cat input")
        log = gateway.build(template, name, **options)
        return [line.startswith("CACHED") for line in log if "/3] " in line]

    assert cached_steps("one") == [False, False, False]
    assert cached_steps("one") == [True, True, True]
    assert cached_steps("two") == [True, False, False]
    assert output_in(gateway, name, "cat input") == "two"
    assert cached_steps("two", skip_cache=True) == [False, False, False]


def test_the_log_streams_and_loses_no_line(gateway, name):
    script = r"printf 'ü\0\xff\r'; for i in {1..250}; do echo line $i; done; printf end >&2"
    log = gateway.build(small().run_cmd(f"{script} # {name}"), name)
    start = log.index("ü \ufffd")
    assert log[start + 1 : start + 252] == [*(f"line {i}" for i in range(1, 251)), "end"]

    steps = [{"type": "RUN", "args": ["echo early; sleep 600"]}]
    _, path = start_raw(gateway, name, fromImage="small", steps=steps)
    wait_until(lambda: '"early"' in gateway.call("GET", path).text, "the first line arrives")
    assert Template.delete(name, **gateway.options)
    assert gateway.call("GET", path).status == 404


@pytest.mark.parametrize(
    ("body", "step", "message"),
    [
        (
            {
                "steps": [
                    {"type": "env", "args": ["A", "b"]},
                    {"type": "RUN", "args": ["echo why; exit 3"]},
                ]
            },
            "2",
            "step 2 (RUN echo why; exit 3): exit status 3\nwhy",
        ),
        ({"steps": [{"type": "RUN", "args": ["(kill -9 $BASHPID)"]}]}, "1", "memory_mb of 1024"),
        ({"steps": [{"type": "USER", "args": ["100000"]}]}, "1", "must be under 65536"),
        (
            {"startCmd": "sleep 3; exit 5", "readyCmd": "echo why >&2; exit 7"},
            "finalize",
            "the ready command still exits with status 7: why",
        ),
        ({"steps": [{"type": "RUN", "args": ["id", "ghost"]}]}, "1", "there is no user ghost"),
        (
            {"steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "0" * 64}]},
            "1",
            "have not been uploaded",
        ),
        (
            {"startCmd": "echo broken; exit 4", "readyCmd": "false"},
            "finalize",
            "broken\ncellrun: the start command exited with status 4",
        ),
        ({"fromImage": None, "fromTemplate": "unknown"}, "base", "there is no template unknown"),
        ({"fromImage": None, "fromTemplate": "base"}, "base", "uses the host's files"),
        ({"fromImage": "127.0.0.1:1/app"}, "base", "connection refused"),
    ],
    ids=[
        "status",
        "killed",
        "id",
        "ready",
        "user",
        "upload",
        "start",
        "template",
        "host",
        "registry",
    ],
)
def test_a_failure_names_its_step(gateway, name, body, step, message):
    reply, path = start_raw(gateway, name, **{"fromImage": "small"} | body)
    assert reply.status == 202, reply.text
    status = final_status(gateway, path)
    assert (status["status"], status["reason"]["step"]) == ("error", step)
    assert message in status["reason"]["message"]
    assert not Template.exists(name, **gateway.options)
    with pytest.raises(SandboxException, match="no finished build"):
        gateway.create(name)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"fromImage": "/etc"}, "is not an image's name"),
        ({"fromImage": "oci:/var/lib/image"}, "is not an image's name"),
        ({"steps": [{"type": "MOUNT"}]}, "step 1: the type must be"),
        ({"steps": [{"type": "USER", "args": ["a\nroot"]}]}, "is not a user's name"),
        ({"steps": [{"type": "ENV", "args": ["A"]}]}, "each name needs a value"),
        ({"steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "../x"}]}, "64 hex digits"),
        ({"steps": [{"type": "RUN", "args": [":"]}] * 1001}, "1000 steps at most"),
    ],
)
def test_a_bad_build_is_refused_at_once(gateway, name, body, message):
    reply, path = start_raw(gateway, name, **{"fromImage": "small"} | body)
    assert (reply.status, message in reply.text) == (400, True), reply.text
    assert gateway.call("GET", path).json["status"] == "error"


@pytest.mark.parametrize("bad_name", ["a b", "a/b/c", "a:", "ü", "base"])
def test_a_bad_name_is_refused(gateway, bad_name):
    with pytest.raises(BuildException, match=r"is not a|gateway's settings"):
        gateway.build(small(), bad_name)


def upload(url, content):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("PUT", f"{parts.path}?{parts.query}", content)
    status = connection.getresponse().status
    connection.close()
    return status


def test_an_upload_needs_its_signature_and_cannot_write_outside(gateway, name, tmp_path):
    gateway.call("POST", "/v3/templates", {"name": name})
    files_hash = uuid.uuid4().hex * 2
    offer = json.loads(gateway.call("GET", f"/templates/{name}/files/{files_hash}").text)
    tmp_path.chmod(0o777)
    archive = make_tar([symlink("src/out", tmp_path), entry(f"../../../../../..{tmp_path}/new")])
    assert upload(offer["url"].replace(files_hash, "1" * 64), archive) == 401
    assert (offer["present"], upload(offer["url"], archive)) == (False, 200)

    steps = [{"type": "COPY", "args": ["src", "/copy"], "filesHash": files_hash}]
    _, path = start_raw(gateway, name, fromImage="small", steps=steps)
    assert final_status(gateway, path)["status"] == "ready"
    assert list(tmp_path.iterdir()) == []


def test_files_past_the_limit_are_refused(gateway, name, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(60 << 20))
    with pytest.raises(BuildException, match="past the limit of 50 MiB"):
        gateway.build(small(tmp_path).copy("zeros", "zeros"), name)


def test_the_start_command_runs_in_each_sandbox_before_it_is_handed_out(gateway, name):
    start = "sleep 0.2; echo $WORD $E2B_SANDBOX_ID [$MINE] >>/tmp/started; exec sleep 600"
    gateway.build(
        small().set_envs({"WORD": "up"}).set_start_cmd(start, "test -s /tmp/started"), name
    )
    gateway.build(Template().from_template(name).run_cmd("touch child"), f"{name}-child")
    with gateway.create(f"{name}-child", envs={"MINE": "1"}) as sandbox:
        assert sandbox.files.read("/tmp/started") == f"up {sandbox.sandbox_id} []\n"
        assert sandbox.files.exists("child")


def test_a_start_command_that_fails_in_a_sandbox_says_why(gateway, name):
    start = "[[ $E2B_SANDBOX_ID == *-* ]] || { echo only in builds; exit 5; }; touch /tmp/up"
    gateway.build(small().set_start_cmd(start, "test -e /tmp/up"), name)
    with pytest.raises(SandboxException, match=r"(?s)only in builds.*exited with status 5"):
        gateway.create(name)


def test_tags_lead_to_builds(gateway, name):
    options = gateway.options
    gateway.build(small().run_cmd("echo one >version"), f"{name}:v1", tags=["Stable"])
    with pytest.raises(SandboxException, match='no finished build with the tag "default"'):
        gateway.create(name)
    gateway.build(small().run_cmd("echo two >version"), name, memory_mb=300, cpu_count=1)
    assert output_in(gateway, f"{name}:stable", "cat version") == "one"
    with gateway.create(name) as sandbox:
        info = sandbox.get_info()
        assert (info.name, info.memory_mb, info.cpu_count) == (name, 300, 1)
        assert output_in(gateway, info.template_id, "cat version") == "two"

    Template.assign_tags(name, ["stable", "v2"], **options)
    Template.remove_tags(name, ["v1"], **options)
    assert [tag.tag for tag in Template.get_tags(name, **options)] == ["default", "stable", "v2"]
    assert output_in(gateway, f"{name}:stable", "cat version") == "two"
    builds = Template.list_builds(name, limit=1, **options)
    assert [len(builds.next_items()[0].tags) for _ in range(2)] == [3, 0]
    assert not builds.has_next
    assert len(Template.list_builds(name, tags=["v2", "v9"], **options).next_items()) == 1
    with pytest.raises(TemplateException, match="cannot be removed"):
        Template.remove_tags(name, ["default"], **options)


def test_a_template_is_listed_until_it_is_deleted(gateway, name):
    options = gateway.options

    def listed():
        return [item for item in Template.list(**options).next_items() if item.names == [name]]

    assert (Template.exists(name, **options), Template.exists("base", **options)) == (False, True)
    gateway.build(small(), name)
    with gateway.create(name):
        [item] = listed()
        assert (item.spawn_count, item.build_status.value) == (1, "ready")
        assert Template.get_info(name, **options).default_build.build_id == item.build_id
        with pytest.raises(TemplateException, match="kill it first"):
            Template.delete(name, **options)
    assert [Template.delete(name, **options) for _ in range(2)] == [True, False]
    assert (listed(), Template.exists(name, **options)) == ([], False)


def test_more_builds_than_may_run_wait_their_turn(gateway, name):
    def build(number):
        gateway.build(small().run_cmd(f"sleep 0.3; echo {name} {number} >mine"), f"{name}-{number}")
        return output_in(gateway, f"{name}-{number}", "cat mine")

    with ThreadPoolExecutor(5) as clients:
        assert list(clients.map(build, range(5))) == [f"{name} {number}" for number in range(5)]


@pytest.mark.release_only
def test_a_deep_stack_of_layers_keeps_its_files_and_its_cache(gateway, name):
    template = small().run_cmd("rm /bin/head; mkdir -p /a/b", user="root")
    template = template.run_cmd("mv /a /renamed", user="root")
    for number in range(135):
        template = template.run_cmd(f"echo {number} >>numbers")
    gateway.build(template, name)
    with gateway.create(name) as sandbox:
        assert sandbox.files.read("numbers").split() == [str(number) for number in range(135)]
        assert sandbox.files.get_info("numbers").owner == "user"
        found = [sandbox.files.exists(path) for path in ("/bin/head", "/a", "/renamed/b")]
        assert found == [False, False, True]
    assert sum(line.startswith("CACHED") for line in gateway.build(template, name)) == 137


def test_an_image_is_pulled_with_credentials(gateway, name, tmp_path):
    layout = write_oci_layout(tmp_path / "layout", [small_root()], ["FROM_IMAGE=yes"])
    with running_registry(tmp_path / "registry", is_private=True) as registry:
        reference = f"{registry}/team/app:1"
        push(layout, reference)
        with pytest.raises(BuildException, match=r"unauthorized|invalid username"):
            gateway.build(Template().from_image(reference, "reader", "wrong"), name)
        log = gateway.build(Template().from_image(reference, "reader", "secret"), name)
    assert "Unpacking layer 1 of 1" in log
    assert "secret" not in "".join(log) + gateway.log
    assert output_in(gateway, name, "echo $FROM_IMAGE") == "yes"


def test_the_javascript_sdk_builds(gateway):
    report = gateway.run_client(RECENT_NODE, "--test", ROOT / "wire-tests/js/templates.test.js")
    assert "pass 2" in report


@pytest.mark.release_only
def test_the_coding_agent_example_builds_and_serves_its_project(gateway):
    output = gateway.run_client(sys.executable, ROOT / "examples/coding_agent.py", "debian")
    assert "2 passed" in output
    assert output.splitlines()[-1] == "collatz(27) takes 111 steps"
