"""The manifests: before a real API server, and their containers' command lines on this machine."""

import contextlib
import http.client
import json
import secrets
import ssl
import subprocess

import h5py
import pytest
import yaml
import zmq

from tests.deploy.loopback import DEPLOY, Loopback, while_running
from tests.support.saving import whole_series
from tests.support.service import PATIENCE

pytestmark = pytest.mark.timeout(900)
COLLECTIONS = {
    "ConfigMap": "configmaps",
    "PersistentVolumeClaim": "persistentvolumeclaims",
    "Pod": "pods",
    "Service": "services",
    "ServiceAccount": "serviceaccounts",
    "StatefulSet": "statefulsets",
}


def manifests(name):
    return {item["kind"]: item for item in yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text())}


def pod_of(name):
    """As the controller would make it. Pod Security is enforced on pods alone."""
    template = manifests(name)["StatefulSet"]["spec"]["template"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": name},
        "spec": template["spec"],
    }


class ApiServer:
    def __init__(self, host):
        self.host = host
        self.token = secrets.token_hex(16)

    def request(self, method, path, body=None):
        """The status, the answer, and the warnings."""
        trust = ssl.create_default_context(cafile=self.host.path("/cluster/apiserver.crt"))
        connection = http.client.HTTPSConnection("127.0.0.1", self.host.port(6443), timeout=PATIENCE, context=trust)
        with contextlib.closing(connection):
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.getheader("Warning")

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200

    def create(self, item, options=""):
        group = "api/v1" if item["apiVersion"] == "v1" else f"apis/{item['apiVersion']}"
        path = f"/{group}/namespaces/eiger/{COLLECTIONS[item['kind']]}?fieldValidation=Strict{options}"
        return self.request("POST", path, item)


@pytest.fixture(scope="module")
def api(tool, tmp_path_factory):
    """With the namespace eiger, under the restricted Pod Security Standard. It has no nodes, so nothing runs."""
    etcd, apiserver = tool("etcd"), tool("kube-apiserver")
    host = Loopback(tmp_path_factory.mktemp("kubernetes"), "/cluster")
    server = ApiServer(host)
    host.write("/cluster/tokens", f"{server.token},tester,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", host.path("/cluster/key"), "2048"], check=True, capture_output=True)
    etcd_flags = """--data-dir=/cluster/etcd --listen-client-urls=http://etcd:2379 --advertise-client-urls=http://etcd:2379
        --listen-peer-urls=http://etcd:2380 --initial-advertise-peer-urls=http://etcd:2380
        --initial-cluster=default=http://etcd:2380"""
    apiserver_flags = f"""--etcd-servers=http://etcd:2379 --cert-dir=/cluster --token-auth-file=/cluster/tokens
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={host.port(6443)}
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --authorization-mode=RBAC
        --service-account-key-file=/cluster/key --service-account-signing-key-file=/cluster/key
        --service-account-issuer=test"""
    with host.run(etcd, etcd_flags.split()) as store, host.run(apiserver, apiserver_flags.split()) as process:
        while_running([store, process], server.is_ready)
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        assert server.request("POST", "/api/v1/namespaces", {"metadata": {"name": "eiger", "labels": labels}})[0] == 201
        assert server.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})[0] == 201
        yield server


@pytest.mark.parametrize("name", ["relay", "service"])
def test_the_api_server_accepts_them_without_a_warning(api, name):
    for item in [*manifests(name).values(), pod_of(name)]:
        status, answer, warnings = api.create(item)
        assert (status, warnings) == (201, None), answer
    assert json.loads(answer)["status"]["qosClass"] == "Guaranteed"


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"livenesProbe": {}}, 400, "unknown field"),
        ({"resources": {"limits": {"nvidia.com/gpu": 0.5}}}, 422, "must be an integer"),
        ({"securityContext": {}}, 403, "violates PodSecurity"),
    ],
)
def test_the_api_server_refuses_a_wrong_one(api, change, status, cause):
    pod = pod_of("service")
    pod["spec"]["containers"][0].update(change)
    refusal = api.create(pod, "&dryRun=All")
    assert refusal[0] == status and cause in refusal[1]


@pytest.mark.parametrize("name", ["relay", "service"])
def test_the_parts_refer_to_each_other(name):
    """The API server checks each by itself."""
    items, pod = manifests(name), pod_of(name)
    [container] = pod["spec"]["containers"]
    [settings] = items["ConfigMap"]["data"].values()
    assert items["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert {port["targetPort"]: port["port"] for port in items["Service"]["spec"]["ports"]} == ports
    assert all(f'0.0.0.0:{port}"' in settings for port in ports.values())
    assert pod["spec"]["volumes"][0]["configMap"]["name"] == items["ConfigMap"]["metadata"]["name"]
    claims = [volume["persistentVolumeClaim"] for volume in pod["spec"]["volumes"] if volume["name"] == "data"]
    assert claims == [{"claimName": items["PersistentVolumeClaim"]["metadata"]["name"]}]
    [data] = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "data"]
    assert f'rescue = "{data}' in settings
    if name == "service":
        assert f'"tcp://{manifests("relay")["Service"]["metadata"]["name"]}:9998"' in settings


def test_the_containers_command_lines_work_together(program, device, tmp_path):
    host = Loopback(tmp_path, "/etc/ringstream", "/run/secrets", "/data")
    host.path("/data").mkdir()
    token = secrets.token_hex(24)
    host.write("/run/secrets/ringstream/token", token)
    with contextlib.ExitStack() as stack:
        context = zmq.Context()
        stack.callback(context.destroy, linger=0)
        detector, writer = context.socket(zmq.PUSH), context.socket(zmq.PULL)
        detector.sndtimeo = writer.rcvtimeo = PATIENCE * 1000
        detector.bind(host.move("tcp://eiger:31001"))
        writer.connect(host.move("tcp://ringstream-relay:9999"))
        processes = []
        for name in ("relay", "service"):
            [container] = pod_of(name)["spec"]["containers"]
            [(file, text)] = manifests(name)["ConfigMap"]["data"].items()
            text = text.replace("eiger:9999", "eiger:31001").replace('"cuda"', f'"{device}"')
            host.write(f"{container['volumeMounts'][0]['mountPath']}/{file}", text)
            processes.append(stack.enter_context(host.run(program, container["args"])))
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                port, path = ports[container[probe]["httpGet"]["port"]], container[probe]["httpGet"]["path"]
                while_running(processes, lambda at=(port, path): host.request(*at, Host="10.1.2.3")[0] == 200)
            assert host.request(ports["http"], "/metrics", Host="pod.eiger.svc")[0] == 200

        change = {"method": "PATCH", "body": '{"bins": 20}', "Host": "ringstream:8600"}
        assert host.request(8600, "/api/config", **change)[0] == 401
        assert host.request(8600, "/api/config", **change, Authorization=f"Bearer {token}")[0] == 200

        while_running(processes, lambda: host.request(8600, "/readyz?require=source")[0] == 200)
        header = {
            "detector_translation": [0.0, 0.0, -0.1],
            "incident_wavelength": 1.0,
            "pixel_size_x": 75e-6,
            "pixel_size_y": 75e-6,
        }
        messages = whole_series(
            1, 5, **header, beam_center_x=30.0, beam_center_y=20.0, image_size_x=64, image_size_y=48
        )
        for message in messages:
            detector.send_multipart(message)
        assert [writer.recv_multipart() for _ in messages] == [list(map(bytes, message)) for message in messages]
        saved = while_running(processes, lambda: json.loads(host.request(8600, "/api/save")[1])["last"])
        with h5py.File(saved["file"]) as file:
            assert file["entry/radial/data/I"].shape == (5, 20) and not file["entry/frames/status"][()].any()
        for process in processes:
            process.terminate()
            assert process.wait(PATIENCE) == 0
