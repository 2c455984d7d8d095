"""A router that is only a file in a repository's `templates/routers/`.

Nothing is known of the objects that it makes, beyond Kubernetes' own convention that a controller
may report `status.observedGeneration`.
"""

from reconciler.routers.base import Router


class TemplateRouter(Router):
    name = "*"  # any that no other router has
    api_version = ""
    kinds = ()
