import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baitless.config.loading import from_table
from baitless.config.run import PRESETS, RunConfig, load_config
from baitless.errors import ConfigError


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_every_preset_loads_and_survives_being_saved(preset):
    config = load_config(preset)
    assert config.name == preset
    assert from_table(RunConfig, json.loads(json.dumps(asdict(config)))) == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_overrides_beat_the_file_which_beats_the_preset(tmp_path, encoding):
    file = tmp_path / "changes.toml"
    file.write_bytes("[pretrain]\r\nepochs = 7\r\nbatch = 8\r\n".encode(encoding))
    config = load_config("base", file, ["pretrain.batch=4", "compute.kernels=eager"])
    assert (config.pretrain.epochs, config.pretrain.batch, config.compute.kernels) == (7.0, 4, "eager")
    assert (config.model.n_layers, config.pretrain.optimizer) == (12, "muon")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pretrain.epoch=3", "unknown setting pretrain.epoch; did you mean pretrain.epochs"),
        ("nonsense.x=1", "unknown setting nonsense"),
        ("pretrain.batch=many", "pretrain.batch must be of type int"),
        ("pretrain.batch=true", "pretrain.batch must be of type int"),
        ("finetune.batch=0", "finetune: batch must be positive"),
        ("pretrain.lr=nan", "pretrain.lr must be a finite number"),
        ("compute.kernels=fast", "must be one of eager, compiled, fused"),
        ("model=3", "model must be a table"),
        ("model.n_heads=7", "multiple of model.n_heads"),
        ("finetune.window_tokens=4096", "cannot exceed model.max_seq_len"),
        ("pretrain.epochs", "section.key=value"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(ConfigError, match=message):
        load_config("small", overrides=[override])


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(ConfigError, match="base, large, reference, small, tiny"):
        load_config("huge")


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(["", "seed=", "model=", "pretrain.lr=", "vram.candidates=", "corpus.sources.a="]), st.text())
def test_any_override_gives_a_config_or_a_config_error(key, value):
    try:
        result = load_config("tiny", overrides=[key + value])
    except ConfigError as error:
        result = error
    assert isinstance(result, RunConfig | ConfigError)
