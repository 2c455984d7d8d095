"""A Service document with the roles `prefill` and `decode`, of which only the second serves."""

from tests.support.documents import pod, service

PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]


def with_roles(version="v1", prefill=2, decode=4, spec=(), **container):
    def role(replicas, port):
        template = pod(f"app:{version}", ports=[{"containerPort": port}], **container)
        return {"replicas": replicas, "template": template}

    roles = {"prefill": role(prefill, 9000), "decode": role(decode, 8080)}
    return service(**{"template": None, "ports": PORTS, "roles": roles, **dict(spec)})
