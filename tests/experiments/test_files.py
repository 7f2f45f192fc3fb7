import json
from contextlib import suppress
from typing import Any

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.experiments import amend_experiment, parse_experiment, schema
from pai_formats.problems import PaiError
from pai_platform.experiments.searchers import Search
from tests.experiments.files import ASHA, file_text, parsed, refusal

REFUSED_SAMPLES = {
    "experiment_files-config": "`custom` searcher needs",
    "parkinsons-disease-pro--adaptive": "`single` searcher does not take `max_trials`",
}
RUNNABLE_SAMPLES = ("--determined--", "distributed_inference", "hello-server")


def test_every_sample_is_read_or_refused_for_its_true_reason(samples):
    files = sorted((samples / "determined").glob("experiment--*"))
    assert len(files) >= 17
    for file in files:
        if reason := next((v for k, v in REFUSED_SAMPLES.items() if k in file.name), None):
            [line] = refusal(file.read_text()).splitlines()
            assert reason in line
            continue
        read = parse_experiment(file.read_text(), file.name)
        assert bool(read.obstacles) != any(part in file.name for part in RUNNABLE_SAMPLES), file
        search = Search(read.experiment)
        assert search.max_trials == read.experiment.searcher.max_trials
        json.dumps(search.space.hyperparameters(search.propose(0)), allow_nan=False)


def test_exponents_are_numbers_and_groups_nest(samples):
    text = (
        samples / "determined/experiment--determined-examples--llm-finetuning-3-dpo.yaml"
    ).read_text()
    search = Search(parse_experiment(text, "dpo").experiment)
    grid = [search.space.hyperparameters(search.propose(n)) for n in range(search.max_trials)]
    assert {(one["dpo_beta"], one["training_args"]["learning_rate"]) for one in grid} == {
        (beta, rate) for beta in (0.1, 0.05, 0.01) for rate in (1e-7, 5e-7, 5e-8)
    }


def test_grouped_digits_are_a_number_unless_quoted():
    text = file_text(name=None).replace("name: null", "name: 2024_01")
    text += "hyperparameters: {steps: 10_000, scale: -1_000.5, run: '2024_01', tag: 1_a}"
    for form in (text, amend_experiment(text, "file", ["hyperparameters.steps=10_000"])):
        read = parse_experiment(form, "file").experiment
        assert [leaf.val for leaf in read.hyperparameters] == [10_000, -1000.5, "2024_01", "1_a"]
        assert read.name == "2024_01"


def test_both_generations_give_the_same_search():
    old = {**ASHA, "max_time": None, "time_metric": None, "max_length": {"batches": 4}}
    assert parsed(old).experiment == parsed(ASHA).experiment
    assert "stopped, not paused and promoted" in parsed(old).warnings[0].cause
    assert not parsed(old | {"stop_once": True}).warnings


def x(**keys):
    return {"hyperparameters": {"group": {"x": keys}}}


GRID = {"name": "grid"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (x(type="float"), "file:9: The hyperparameter `group.x` has the unknown type `float`"),
        (x(type="log", minval=1, maxval=2), "needs `base`"),
        (x(type="log", base=10, minval=1, maxval=1000), "bounds are exponents"),
        (x(type="log", base=0, minval=1, maxval=2), "`base` above 0"),
        (x(type="int", minval=1.5, maxval=2), "whole number as its `minval`"),
        (x(type="int", minval=3, maxval=2), "Swap them"),
        (x(type="int", minval=1, max_val=2), "Did you mean `maxval`?"),
        (x(type="double", minval="0,1", maxval=2), "needs a number"),
        (x(type="double", minval=-1e308, maxval=1e308), "too wide"),
        (x(type="double", minval=0, maxval=float("inf")), "not finite"),
        (x(type="categorical", vals=[]), "one or more `vals`"),
        (x(type="int", minval=1, maxval=2) | {"searcher": GRID}, "needs a `count` in a grid"),
        ({"searcher": {"name": "random"}}, "needs `max_trials`"),
        ({"searcher": {"name": "random", "max_trials": 100_001}}, "100000"),
        ({"searcher": {"max_steps": 3}, "batches_per_step": 5}, "earliest releases"),
        ({"searcher": {"name": "pbt", "population_size": 4}}, "has retired"),
        ({"searcher": {**ASHA, "time_metric": None}}, "needs `max_time` and `time_metric`"),
        ({"searcher": {**ASHA, "divisor": 1}}, "greater than 1"),
        ({"searcher": {"max_length": {"epochs": 1, "batches": 2}}}, "exactly one"),
        ({"resources": {"slots_per_trial": 4, "max_slots": 2}}, "no trial can have"),
        ({"resources": {"slot_per_trial": 4}}, "Did you mean `slots_per_trial`?"),
        ({"resources": {"shm_size": "plenty"}}, "not a size"),
        ({"workspace": "lab"}, "go together"),
        ({"entrypoint": []}, "`entrypoint` is empty"),
        ({"environment": {"environment_variables": ["A;B=1"]}}, "NAME=VALUE"),
        ({"environment": {"image": {"cuda": "http://x"}}}, "[REGISTRY/]NAME"),
        ({"bind_mounts": [{"host_path": "data", "container_path": "/d"}]}, "not absolute"),
        ({"bind_mounts": [{"host_path": "/d", "container_path": "./"}]}, "not inside"),
        ({"bind_mounts": [{"host_path": "/d", "container_path": "//pai/x"}]}, "/pai is in use"),
        ({"data": {"table": "x" * 200_001}}, "With `data`, each trial would be handed over"),
        ({"data": {"key": "k", "copies": "<% $secrets.data.0 %>"}}, "is for job files"),
        ({"hyperparameters": {"<% $secrets.data.0 %>": 1}}, "is for job files"),
        ({"searcher": {"metric": "m" * 201}}, "Use at most 200"),
        ({"taskRoles": {}}, "pai job submit"),
    ],
)
def test_a_fault_is_named(keys, said):
    assert said in refusal(file_text(**keys))


def test_a_huge_grid_is_refused_and_the_largest_is_not_expanded():
    def grid(axes, count):
        axis = {"type": "double", "minval": 0, "maxval": 1, "count": count}
        return file_text(GRID, hyperparameters={f"x{n}": dict(axis) for n in range(axes)})

    assert "over 100,000 points" in refusal(grid(200, 10**15))
    assert "over 100,000 points" in refusal(grid(1, 100_001))
    largest = Search(parse_experiment(grid(5, 10), "file").experiment)
    assert (largest.max_trials, largest.propose(99_999)) == (100_000, [1] * 5)


@pytest.mark.parametrize(
    ("path", "section"),
    [
        ((), schema.File),
        (("resources",), schema.Resources),
        (("environment",), schema.Environment),
        (("environment", "registry_auth"), schema.RegistryAuth),
        (("checkpoint_storage",), schema.CheckpointStorage),
    ],
)
def test_no_key_is_ignored_in_silence(path, section):
    ignored = [name for name, field in section.model_fields.items() if field.annotation is Any]
    assert ignored
    for name in ignored:
        keys = {name: {"enabled": True}}
        for step in reversed(path):
            keys = {step: keys}
        [warning] = parsed(**keys).warnings
        assert name in warning.cause or "checkpoint_storage" in warning.cause


def test_keys_that_ask_for_nothing_draw_no_warning():
    assert not parsed(debug=False, profiling={"enabled": False}, slurm={}, pbs=None).warnings


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (x(type="log", base=10, minval=1e-5, maxval=0.1), "bounds are exponents"),
        (x(minval=1, maxval=2), "is not searched"),
        ({"environment": {"environment_variables": ["NVIDIA_VISIBLE_DEVICES=all"]}}, "is ignored"),
    ],
)
def test_a_likely_slip_draws_a_warning(keys, said):
    read = parsed(**keys)
    assert said in read.warnings[0].cause
    assert not any(read.experiment.variables.values())


LAUNCH = "python3 -m determined.launch.torch_distributed"
TORCHRUN = "python3 -m torch.distributed.run"


@pytest.mark.parametrize(
    ("entrypoint", "command"),
    [
        (["python3", "train.py", "a b; $c"], "python3 train.py 'a b; $c'"),
        (f"{LAUNCH} python3 t.py -- x", f"{TORCHRUN} --no-python python3 t.py -- x"),
        (f"cd src && {LAUNCH} \\\n  t.py --lr 1", f"cd src && {TORCHRUN} t.py --lr 1"),
        (f"{LAUNCH} --tee 3 -- python t.py", f"{TORCHRUN} --tee 3 --no-python python t.py"),
        ([*LAUNCH.split(), "--", "python", "t.py"], f"{TORCHRUN} --no-python python t.py"),
        ("python3 t.py --trial a:b", "python3 t.py --trial a:b"),
    ],
)
def test_entrypoints_that_run(entrypoint, command):
    read = parsed(entrypoint=entrypoint)
    assert (read.experiment.command, read.obstacles) == (command, ())


@pytest.mark.parametrize(
    ("entrypoint", "fix"),
    [
        ("model_def:MNistTrial", "its own loop"),
        (f"{LAUNCH} --trial model_def:MNistTrial", "its own loop"),
        ("python3 -m determined.launch.horovod python3 t.py", "DistributedDataParallel"),
        ("python3 -m determined.launch.tensorflow python3 t.py", "TF_CONFIG"),
        (LAUNCH, "Write it like"),
    ],
)
def test_entrypoints_that_need_determined_validate_with_the_way_to_port_them(entrypoint, fix):
    [obstacle] = parsed(entrypoint=entrypoint).obstacles
    assert (obstacle.where, fix in obstacle.fix) == ("file:2", True)


def test_older_and_other_spellings():
    environment = {"image": {"gpu": "a/b"}, "environment_variables": {"gpu": ["A=b=c"]}}
    read = parsed(environment=environment, resources={"shm_size": "1.5G"}, name=None).experiment
    assert (read.images, read.variables) == ({"cuda": "a/b"}, {"cuda": (("A", "b=c"),)})
    assert (read.shared_memory_mib, read.name) == (1536, "unnamed")
    assert parsed(resources={"shm_size": 17179869184}).experiment.shared_memory_mib == 16384


def test_secrets_are_hidden_and_nothing_else_is():
    text = file_text(
        data={"secrets": {"db": "s3cret"}, "url": "s3://u:s3cret@h/x", "tokenizer": "gpt2"}
        | {"dbPass": "s3cret", "hfTokenValue": "s3cret"},
        checkpoint_storage={"type": "s3", "access_key": "s3cret", "secret_key": "s3cret"},
        environment={
            "image": "r.example.org/a",
            "registry_auth": {"username": "u", "password": "s3cret"},
            "environment_variables": [
                *("HF_TOKEN=s3cret", "TOKENIZERS_PARALLELISM=true"),
                *("AWS_ACCESS_KEY_ID=s3cret", "API_KEY_2=s3cret"),
            ],
            "pod_spec": {"env": [{"name": "X", "value": "s3cret"}]},
        },
    )
    read = parse_experiment(f"{text}# It was s3cret\n", "file")
    shown = f"{read.hidden_text} {read.experiment.model_dump_json()} {read.warnings}"
    assert "s3cret" not in shown + repr(read)
    assert "gpt2" in read.hidden_text
    assert "TOKENIZERS_PARALLELISM=true" in read.hidden_text
    assert read.secrets.reveal(read.experiment.data["url"]) == "s3://u:s3cret@h/x"
    assert [login.registry for login in read.secrets.registry_logins] == ["r.example.org"]


def test_settings_change_the_file():
    settings = ["resources.slots_per_trial=2", "hyperparameters.sizes=[1e-4, b]", "name=0123"]
    read = parse_experiment(amend_experiment(file_text(), "file", settings), "file").experiment
    assert (read.slots_per_trial, read.name) == (2, "0123")
    assert read.hyperparameters[0].val == [1e-4, "b"]


TYPES = ["int", "log", "double", "categorical", "const"]
WORDS = st.sampled_from([*TYPES, "type", "minval", "maxval", "base", "count", "vals", "val", "cpu"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=8,
)


@given(st.sampled_from(list(schema.File.model_fields)), VALUES, st.dictionaries(WORDS, VALUES))
def test_any_value_is_read_or_refused_in_words(key, value, leaf):
    for keys in ({key: value}, {"hyperparameters": {"x": leaf}}):
        with suppress(PaiError):
            read = parse_experiment(yaml.safe_dump(yaml.safe_load(file_text()) | keys), "file")
            assert read.experiment.model_validate_json(read.experiment.model_dump_json())
