import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pai_formats.images import READY_IMAGES, REGISTRY, ImageName, advice_on_missing, folder_of
from pai_management.images.recipes import read_job_recipes
from pai_platform.accounts import NAME_PATTERN
from tests.support.bundles import problems_of

DIGEST = "sha256:" + "a" * 64
usernames = st.from_regex(NAME_PATTERN, fullmatch=True)


@pytest.mark.parametrize(
    ("text", "full"),
    [
        (" ubuntu ", "docker.io/library/ubuntu:latest"),
        ("pytorch/pytorch:2.1-CUDA", "docker.io/pytorch/pytorch:2.1-CUDA"),
        ("localhost/tool", "localhost/tool:latest"),
        ("Harbor:5000/a/b__c", "harbor:5000/a/b__c:latest"),
        (f"ghcr.io/a:1@{DIGEST}", f"ghcr.io/a@{DIGEST}"),
    ],
)
def test_a_name_is_read_as_docker_reads_it(text, full):
    assert str(ImageName.parse(text)) == full


@pytest.mark.parametrize("text", ["", "Tool", "a b", "a/../b", "../a", "a:", "$(x)", "a" * 10**6])
def test_what_is_no_name_is_refused(text):
    [problem] = problems_of(ImageName.parse, text)
    assert "not an image's name" in problem.cause


@given(usernames)
@example("ada.l")
@example("localhost")
@example("_")
def test_each_user_has_a_folder_that_lookalikes_do_not_share(name):
    folder = folder_of(name)
    assert ImageName.parse(f"{folder}/tool", REGISTRY) == ImageName(REGISTRY, f"{folder}/tool")
    for other in {name.lower(), name.upper(), name.replace(".", "-"), folder} - {name}:
        assert folder_of(other) != folder


def test_the_advice_on_a_ready_image_is_the_command_that_adds_it():
    assert set(READY_IMAGES) == set(read_job_recipes(None, ()))
    for name in read_job_recipes(None, ["12.9"]):
        assert f"image push -p DIR -n {name} " in advice_on_missing(f"{REGISTRY}/{name}")
    assert "pai image push" in advice_on_missing(f"{REGISTRY}/ada/python")
    assert "paictl image load" in advice_on_missing("python")
