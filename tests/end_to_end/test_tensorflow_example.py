"""examples/tensorflow/README.md, typed as it stands."""

import re
import shlex

import pytest

from tests.support.admin import eventually
from tests.support.examples import EXAMPLES, commands_in, example_with_digits, number_after, type_as
from tests.support.images import docker_in_lab
from tests.support.lab_jobs import pods_of
from tests.support.python_base import import_base_of

pytestmark = [pytest.mark.lab, pytest.mark.timeout(1800)]

[SUBMIT], WITH_KUBECTL = commands_in(EXAMPLES / "tensorflow/README.md")


@pytest.fixture(scope="module")
def image(admin):
    """Not pulled beforehand, and left in place: other tests need it too."""
    admin.paictl("image", "push", "-n", "tensorflow")


@pytest.fixture
def example(tmp_path):
    return example_with_digits("tensorflow", tmp_path)


def check_the_work(output):
    assert output.count("Computed 250 of the product's 500 rows.") == 2
    assert "All 250,000 numbers of the product equal NumPy's." in output
    assert output.count("Epoch 5: 40 steps") == 2
    assert "The 2 workers made 400 steps in all." in output
    assert number_after("Accuracy on 1,000 held-out digits:", output) >= 0.90


def test_the_job_multiplies_and_trains_across_machines(admin, image, researcher, example, tmp_path):
    output = type_as(researcher, admin, tmp_path, SUBMIT).stdout
    check_the_work(output)
    tasks = researcher.client.status("tensorflow").tasks
    assert len({task.machine for task in tasks}) > 1
    for task in tasks:
        assert f"This is {task.role} {task.index}, on {task.machine}." in output
    eventually(lambda: not pods_of(admin, researcher))


@pytest.mark.long
def test_a_wrong_product_fails_the_job(admin, image, researcher, example, tmp_path):
    """The parameter server then ends with 0, which must not pass for the job's success."""
    script = example / "matrix_product.py"
    script.write_text(script.read_text().replace("@ right)", "@ right + worker.index)"))
    done = type_as(researcher, admin, tmp_path, SUBMIT, check=False)
    assert "125,000 of the product's 250,000 numbers differ from NumPy's." in done.stdout
    assert done.returncode == 1 and researcher.client.status("tensorflow").state == "FAILED"


@pytest.mark.long
def test_the_dockerfile_and_the_manifests(admin, lab, researcher, example, tmp_path):
    def type_in(line):
        line = line.replace("DIR", shlex.quote(str(admin.folder)))
        line = line.replace("kubectl", f"kubectl --kubeconfig {admin.config.kubeconfig}")
        return type_as(researcher, admin, tmp_path, line).stdout

    build, apply, wait, logs, delete = WITH_KUBECTL
    admin.kubectl("version")
    with docker_in_lab(lab):
        import_base_of(example / "Dockerfile", tmp_path / "base")
        type_in(build)
    try:
        type_in(apply)
        type_in(wait)
        output = type_in(logs)
    finally:
        type_in(delete)
        admin.paictl("image", "remove", "-n", "pai.internal/tensorflow-example")
    check_the_work(output)
    assert len(set(re.findall(r"This is worker \d, on (\S+)", output))) == 2
    assert "The workers have ended, so the parameter server ends." in output
