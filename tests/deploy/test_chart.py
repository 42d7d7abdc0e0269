import json
import shutil
import socket
import tomllib
from http.client import HTTPConnection

import kubernetes_validate
import pytest
import yaml

from jobs import secret_settings
from tests.cluster.database.loopback import unused_port
from tests.deploy.conftest import DEPLOY, tool
from tests.rig.tls import Authority
from tests.rig.waiting import wait_for

CHART = DEPLOY / "chart"
IMAGE = "--set=image.repository=registry.example.com/tickwell"
EVERYTHING = {
    "image": {"tag": "1.10", "pullSecrets": ["registry"]},
    "secret": {"keys": ["DATABASE_URL", "TICKWELL_SECRET_KEY", "TICKWELL_ADMIN_PASSWORD"]},
    "database": {"ca": {"secretName": "database-ca"}},
    "env": {"TICKWELL_LEASE": "8", "ODD": 'a: "b", {c}\n#d'},
    "node": {
        "graceSeconds": 2_000_000,  # Helm would print this number as 2e+06.
        "args": ["--label=reports"],
        "serviceAccountName": "jobs",
        "volumes": [{"name": "scripts", "configMap": {"name": "scripts"}}],
        "volumeMounts": [{"name": "scripts", "mountPath": "/scripts"}],
        "podAnnotations": {"team": "ops"},
        "nodeSelector": {"pool": "jobs"},
        "tolerations": [{"key": "jobs", "operator": "Exists"}],
    },
    "web": {"address": "::", "podLabels": {"mesh/inject": "true"}},
    "migrate": {"serviceAccountName": "cloud", "envFrom": [{"secretRef": {"name": "cloud"}}]},
    "ingress": {"host": "jobs.example.com", "className": "nginx", "tlsSecretName": "tls"},
}


def template(values, *options):
    return tool("helm", "template", "t", CHART, "--values=-", *options, input=json.dumps(values))


def render(values):
    rendered = template(values, IMAGE)
    assert rendered.returncode == 0, rendered.stderr
    objects = filter(None, yaml.safe_load_all(rendered.stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def pod_of(objects, part):
    return objects["Job" if part == "migrate" else "Deployment", f"t-{part}"]["spec"]["template"]


def container_of(objects, part):
    [container] = pod_of(objects, part)["spec"]["containers"]
    return container


def variables_of(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def test_it_passes_lint_and_is_of_this_version():
    linted = tool("helm", "lint", "--strict", CHART, IMAGE)
    assert linted.returncode == 0, linted.stdout
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


@pytest.mark.parametrize(("values", "kubernetes"), [({}, "1.37"), (EVERYTHING, "1.27")])
def test_every_object_fits_the_schema_of_kubernetes(values, kubernetes):
    objects = render(values)
    assert len(objects) == 6 + ("ingress" in values)
    for each in objects.values():
        kubernetes_validate.validate(each, kubernetes, strict=True)


@pytest.mark.parametrize(("values", "grace"), [({}, 600), (EVERYTHING, 2_000_000)])
def test_a_pod_is_given_a_minute_more_than_its_nodes_grace(values, grace):
    objects = render(values)
    assert container_of(objects, "node")["args"][:2] == ["node", f"--grace={grace}s"]
    assert pod_of(objects, "node")["spec"]["terminationGracePeriodSeconds"] == grace + 60


def test_each_selector_picks_its_own_pods_and_no_others():
    objects = render({})
    parts = ("node", "web", "migrate")
    labels = {part: pod_of(objects, part)["metadata"]["labels"].items() for part in parts}

    def picked(selector):
        return [part for part in parts if selector.items() <= labels[part]]

    assert picked(objects["Service", "t-web"]["spec"]["selector"]) == ["web"]
    for part in ("node", "web"):
        budget = objects["PodDisruptionBudget", f"t-{part}"]["spec"]
        assert (picked(budget["selector"]["matchLabels"]), budget["maxUnavailable"]) == ([part], 1)
        machines, _ = pod_of(objects, part)["spec"]["topologySpreadConstraints"]
        assert machines["topologyKey"] == "kubernetes.io/hostname"
        assert picked(machines["labelSelector"]["matchLabels"]) == [part]


def test_the_migration_comes_first_and_needs_nothing_that_the_chart_makes_later():
    objects = render(EVERYTHING)
    hooks = objects["Job", "t-migrate"]["metadata"]["annotations"]["helm.sh/hook"]
    assert hooks == "pre-install,pre-upgrade"
    assert {kind for kind, _ in objects}.isdisjoint({"Secret", "ConfigMap", "ServiceAccount"})


def test_values_arrive_unchanged_and_any_secret_setting_can_be_a_key():
    keys = list(secret_settings.NAMES)
    variables = variables_of(container_of(render(EVERYTHING | {"secret": {"keys": keys}}), "web"))
    assert EVERYTHING["env"].items() <= variables.items()
    assert {f"{name}_FILE" for name in keys} <= variables.keys()


def test_each_part_takes_its_own_values():
    objects = render(EVERYTHING)
    assert "--host=::" in container_of(objects, "web")["args"]
    assert pod_of(objects, "web")["metadata"]["labels"]["mesh/inject"] == "true"
    assert pod_of(objects, "migrate")["spec"]["serviceAccountName"] == "cloud"
    assert container_of(objects, "migrate")["envFrom"] == EVERYTHING["migrate"]["envFrom"]
    assert "envFrom" not in container_of(objects, "node")


def test_a_value_that_is_left_blank_counts_as_empty():
    assert render({"env": None, "node": {"args": None}}) == render({})


def test_secrets_can_come_from_elsewhere():
    env = {"DATABASE_URL_FILE": "/vault/url", "TICKWELL_SECRET_KEY_FILE": "/vault/key"}
    objects = render({"secret": {"keys": []}, "env": env})
    assert env.items() <= variables_of(container_of(objects, "node")).items()
    mounted = (
        pod_of(objects, "node")["spec"]["volumes"] + container_of(objects, "node")["volumeMounts"]
    )
    assert {each["name"] for each in mounted} == {"home", "tmp"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "Set image.repository"),
        ({"node": {"replica": 3}}, "replica"),
        ({"node": {"args": ["--grace=1h"]}}, "Set node.graceSeconds"),
        ({"secret": {"keys": ["DATABASE"]}}, "DATABASE_URL"),
        ({"secret": {"keys": ["TICKWELL_ADMIN_PASSWORD"]}}, "Add DATABASE_URL"),
        ({"secret": {"keys": ["DATABASE_URL"]}}, "Add TICKWELL_SECRET_KEY"),
        ({"env": {"DATABASE_URL": "postgresql://db"}}, "both env and secret.keys"),
        ({"database": {"sslMode": "verify-ca"}}, "needs database.ca.secretName"),
        ({"node": {"graceSeconds": None}}, "graceSeconds"),
        ({"node": {"podAnnotations": {"port": 8000}}}, "podAnnotations"),
        ({"ingress": {"host": "https://jobs.example.com"}}, "host"),
    ],
)
def test_a_wrong_value_is_refused(values, cause):
    refused = template({"image": {"repository": "x"}} | values)
    assert refused.returncode == 1
    assert cause in refused.stderr


@pytest.mark.slow
def test_its_commands_and_probes_work_and_verify_the_database(machine):
    objects, authority = render(EVERYTHING), Authority(machine.folder / "authority")
    server = machine.owned_by_the_server("server")
    pem = shutil.copy(authority.issue("db.example.com"), server / "db.pem")
    shutil.chown(pem, server.owner())
    pem.chmod(0o600)
    (server / "password").write_text("hush")
    tls = ("--ssl=on", f"--ssl_cert_file={pem}", f"--ssl_key_file={pem}")
    machine.start_database(server / "password", *tls)
    (secrets := machine.folder / "secrets").mkdir()
    url = "postgresql://tickwell:hush@db.example.com/tickwell"
    for key, value in zip(EVERYTHING["secret"]["keys"], (url, "key", "password"), strict=True):
        (secrets / key).write_text(value)
    migrate, node, web = (container_of(objects, part) for part in ("migrate", "node", "web"))
    folders = {"secrets": secrets, "database-ca": authority.certificate.parent}
    mounts = {m["mountPath"]: folders[m["name"]] for m in web["volumeMounts"] if "readOnly" in m}
    env, port = machine.environment(variables_of(node), mounts), unused_port()

    def passes(probe):
        return machine.run(node[probe]["exec"]["command"], env).returncode == 0

    def web_status():
        connection = HTTPConnection("127.0.0.1", port)
        try:
            connection.request("GET", web["readinessProbe"]["httpGet"]["path"])
            return connection.getresponse().status
        except ConnectionError:
            return None
        finally:
            connection.close()

    migrated = machine.run(["tickwell", *migrate["args"]], env)
    assert migrated.returncode == 0, migrated.stderr
    assert not passes("livenessProbe")
    machine.start(["tickwell", *node["args"]], env)
    machine.start(["tickwell", *web["args"], "--host=127.0.0.1", f"--port={port}"], env)
    wait_for(lambda: passes("readinessProbe") and web_status() == 200, "both are ready", 60)
    assert socket.gethostname() in machine.run(["tickwell", "nodes"], env).stdout

    public = variables_of(container_of(render({}), "node"))["PGSSLROOTCERT"]
    untrusted = machine.run(["tickwell", "nodes"], env | {"PGSSLROOTCERT": public})
    assert "certificate verify failed" in untrusted.stderr
    (secrets / "DATABASE_URL").write_text(url.replace("db.example", "other.example"))
    assert "does not match host name" in machine.run(["tickwell", "nodes"], env).stderr

    machine.stop_database()
    assert (passes("startupProbe"), passes("livenessProbe")) == (True, True)
    assert (passes("readinessProbe"), web_status()) == (False, 503)
