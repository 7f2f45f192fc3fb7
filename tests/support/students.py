"""Users of the lab's cluster, each at a laptop that reaches only the gateway."""

import secrets

import pytest

from tests.support.laptop import Laptop

SMALL = ("--memory", "256M")


def log_in(admin, home, user, password):
    laptop = Laptop(home)
    laptop.user = user
    gateway = f"http://{admin.config.platform_master.address}"
    laptop.pai("login", "-m", gateway, "-u", user, stdin=password.encode())
    return laptop


def remove_users(admin, admins_laptop, users):
    """With their jobs and files."""
    with admin.client() as client:
        jobs = [job.id for job in client.jobs(user=",".join(users))]
        for job in jobs:
            client.stop(job)
        for job in jobs:
            client.wait(job, timeout=180)
            client.delete(job)
    admins_laptop.pai("user", "remove", *users, "--yes", "--erase-files")


@pytest.fixture(scope="module")
def student(admin, tmp_path_factory):
    folder, user = tmp_path_factory.mktemp("laptops"), f"student-{secrets.token_hex(3)}"
    admins_laptop = log_in(admin, folder / "admin", "admin", admin.password)
    password = admins_laptop.pai("user", "add", user).out.strip()
    yield log_in(admin, folder / user, user, password)
    remove_users(admin, admins_laptop, [user])
