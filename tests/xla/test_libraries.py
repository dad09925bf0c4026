"""Keras and NumPyro hide their jits, and keep their results in the objects that run them."""

import contextlib

import jax
import numpy as np
import pytest

from hloviz_nb import compile_hlo, watch_compiles

pytestmark = [pytest.mark.slow, pytest.mark.default_gc]


def test_keras_fit_with_a_short_last_batch(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with watch_compiles() as log:
        model.fit(np.ones((10, 3)), np.ones(10), batch_size=4, verbose=0)
    [finding] = log.findings()
    assert finding.severity == "note"
    assert "shape of `data[0]`: (4, 3) → (2, 3)" in finding.message
    assert finding.source.file == __file__
    assert repr(log.programs[0]).startswith("<Program train_step(")


def test_numpyro_compiles_its_loop_again_and_keeps_its_samples():
    import numpyro

    def model():
        numpyro.sample("x", numpyro.distributions.Normal())

    kernel = numpyro.infer.HMC(
        model, num_steps=1, trajectory_length=None, adapt_step_size=False, adapt_mass_matrix=False
    )
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=0, num_samples=50, progress_bar=False)
    with watch_compiles() as log:
        for seed in range(2):
            mcmc.run(jax.random.PRNGKey(seed))
    assert [row["function"] for row in log.rows()].count("eager operations") == 1
    [finding] = log.findings()
    assert finding.severity == "warning"
    assert "new" in finding.message
    assert log.programs[0].module.search("opcode:while")

    samples = np.asarray(mcmc.get_samples()["x"])
    with contextlib.suppress(TypeError):  # whether it can be traced depends on NumPyro's version
        compile_hlo(mcmc.run, jax.random.PRNGKey(2))
    np.testing.assert_array_equal(mcmc.get_samples()["x"], samples)
