import pytest


@pytest.fixture
def encoder(outside_the_checkout, monkeypatch):
    """A DINOv2 with random weights, and narrow enough to be quick."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from pdfnet_core.models.encoder import DEFAULT_ENCODER, Encoder

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 1}
    transformers.Dinov2Model(transformers.Dinov2Config(**shape)).save_pretrained("my encoder")
    monkeypatch.setenv("PDFNET_ENCODER", "my encoder")
    return Encoder(DEFAULT_ENCODER, torch.device("cpu"))
