"""Tools that are imported from a service's own description work on that service, with no edit."""

from tests.real.job import Tap, run_main_job, set_up
from tests.real.test_gitea import Repository, encoded
from tests.real.test_kubernetes import Deployment
from tests.support.importing import sync

PUBLISH = ("--publish-to", "oncall", "--only")


def test_an_imported_patch_scales_a_deployment(acme, kubernetes, start, tmp_path):
    deployment, tap = Deployment(kubernetes, acme.slug), start(Tap(kubernetes))
    set_up(acme, kubernetes, "[]", tap.url)
    read, write = "read_apps_v1_namespaced_deployment_scale", "patch_apps_v1_ns_deployment_scale"
    sync(acme, "real", "--openapi", f"{tap.url}/openapi/v2", *PUBLISH, read, write)
    which = {"namespace": "default", "name": acme.slug}
    run_main_job(acme, tmp_path, (read, which), (write, which | {"body": {"spec": {"replicas": 3}}}))
    assert deployment.state() == (3, 2)


def test_an_imported_edit_is_one_commit(acme, gitea, tmp_path):
    repository, read, write = Repository(gitea, acme.slug), "repo_get_contents", "repo_update_file"
    set_up(acme, gitea, "[]")
    report = sync(acme, "real", "--openapi", gitea.base_url.join("/swagger.v1.json"), *PUBLISH, read, write)
    assert "A slash in filepath is refused" in report
    which = {"owner": "ops", "repo": acme.slug, "filepath": "README.md"}
    run_main_job(acme, tmp_path, (read, which), (write, which | {"content": encoded("Edited")}))
    assert repository.state() == ("Edited", 2)
